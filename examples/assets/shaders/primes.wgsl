// Counts the primes in one segment of the number line. Each invocation sieves a block of it.

struct Bounds {
    first: u32,
    last: u32,
}

@group(0) @binding(0) var<uniform> bounds: Bounds;
// The odd primes up to the square root of `bounds.last`.
@group(0) @binding(1) var<storage, read> odd_primes: array<u32>;
// For each block, how many primes it has.
@group(0) @binding(2) var<storage, read_write> counts: array<u32>;

const BLOCK: u32 = #{BLOCK}u;
// A bit for each odd number of a block.
const WORDS = BLOCK / 64u;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    // Blocks start on an even number, so bit `i` stands for `first + 2 * i + 1`.
    let first = bounds.first + id.x * BLOCK;
    let last = first + min(BLOCK - 1u, bounds.last - first);
    let odd_numbers = (last - first + 1u) / 2u;

    var composite: array<u32, WORDS>;
    for (var k = 0u; k < arrayLength(&odd_primes); k++) {
        let prime = odd_primes[k];
        let square = prime * prime;
        if square > last {
            break;
        }
        // The distance to the first odd multiple that no smaller prime has crossed out.
        var distance = square - first;
        if square < first {
            distance = prime - 1u - (first - 1u) % prime;
            distance += select(0u, prime, distance % 2u == 0u);
        }
        for (var i = distance / 2u; i < odd_numbers; i += prime) {
            composite[i / 32u] |= 1u << (i % 32u);
        }
    }

    var count = odd_numbers;
    for (var word = 0u; word < WORDS; word++) {
        count -= countOneBits(composite[word]);
    }
    // The count has 1, which is not prime, and lacks 2, which is. They cancel once 2 is in range.
    counts[id.x] = select(count, 0u, last < 2u);
}
