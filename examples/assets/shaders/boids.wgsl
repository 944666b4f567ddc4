#import "shaders/noise.wgsl"::random

struct Boid {
    position: vec2<f32>,
    velocity: vec2<f32>,
}

struct Statistics {
    speed: atomic<u32>,
    neighbours: atomic<u32>,
    boids: atomic<u32>,
    fullest_cell: atomic<u32>,
}

@group(0) @binding(0) var<uniform> grid: vec2<u32>;
@group(0) @binding(1) var<storage, read_write> boids: array<Boid>;
@group(0) @binding(2) var<storage, read_write> sorted: array<Boid>;
@group(0) @binding(3) var<storage, read_write> ranks: array<u32>;
@group(0) @binding(4) var<storage, read_write> counts: array<atomic<u32>>;
@group(0) @binding(5) var<storage, read_write> starts: array<u32>;
@group(0) @binding(6) var<storage, read_write> block_sums: array<u32>;
@group(0) @binding(7) var<storage, read_write> statistics: Statistics;

const BLOCK = 256u;
const MIN_SPEED = 0.06;
const MAX_SPEED = 0.14;

// The world wraps around.
fn cell_index(cell: vec2<i32>) -> u32 {
    let inside = vec2<u32>(cell + vec2<i32>(grid)) % grid;
    return inside.y * grid.x + inside.x;
}

@compute @workgroup_size(256)
fn scatter_at_random(@builtin(global_invocation_id) id: vec3<u32>) {
    let place = vec2(random(vec3(id.x, 0u, 0u)), random(vec3(id.x, 1u, 0u)));
    let heading = 6.2831853 * random(vec3(id.x, 2u, 0u));
    boids[id.x] = Boid(place * vec2<f32>(grid), MIN_SPEED * vec2(cos(heading), sin(heading)));
}

@compute @workgroup_size(256)
fn count(@builtin(global_invocation_id) id: vec3<u32>) {
    ranks[id.x] = atomicAdd(&counts[cell_index(vec2<i32>(boids[id.x].position))], 1u);
}

var<workgroup> sums: array<u32, BLOCK>;

// The sum of the values of the lanes before this one. It leaves the total in the last of `sums`.
fn sum_before(lane: u32, value: u32) -> u32 {
    sums[lane] = value;
    for (var reach = 1u; reach < BLOCK; reach *= 2u) {
        workgroupBarrier();
        let earlier = select(0u, sums[(lane - reach) % BLOCK], lane >= reach);
        workgroupBarrier();
        sums[lane] += earlier;
    }
    workgroupBarrier();
    return sums[lane] - value;
}

// Past the end of an array, reads give zero and writes do nothing, so the last block needs no care.
@compute @workgroup_size(256)
fn sum_within_blocks(@builtin(global_invocation_id) id: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    starts[id.x] = sum_before(lane, atomicLoad(&counts[id.x]));
    if lane == 0u {
        block_sums[id.x / BLOCK] = sums[BLOCK - 1u];
    }
}

@compute @workgroup_size(256)
fn sum_across_blocks(@builtin(local_invocation_index) lane: u32) {
    var carried = 0u;
    for (var first = 0u; first < arrayLength(&block_sums); first += BLOCK) {
        block_sums[first + lane] = carried + sum_before(lane, block_sums[first + lane]);
        carried += sums[BLOCK - 1u];
        workgroupBarrier();
    }
}

@compute @workgroup_size(256)
fn add_block_sums(@builtin(global_invocation_id) id: vec3<u32>) {
    starts[id.x] += block_sums[id.x / BLOCK];
}

@compute @workgroup_size(256)
fn sort(@builtin(global_invocation_id) id: vec3<u32>) {
    let boid = boids[id.x];
    sorted[starts[cell_index(vec2<i32>(boid.position))] + ranks[id.x]] = boid;
}

// Sums over the other boids within sight.
struct Surroundings {
    count: f32,
    offset: vec2<f32>,
    velocity: vec2<f32>,
    crowding: vec2<f32>,
}

fn look_around(own: u32) -> Surroundings {
    let position = sorted[own].position;
    let size = vec2<f32>(grid);
    var seen: Surroundings;
    for (var n = 0; n < 9; n++) {
        let cell = cell_index(vec2<i32>(position) + vec2(n % 3, n / 3) - 1);
        let end = starts[cell] + atomicLoad(&counts[cell]);
        for (var i = starts[cell]; i < end; i++) {
            let other = sorted[i];
            var offset = other.position - position;
            offset -= size * round(offset / size);
            let squared = dot(offset, offset);
            if i != own && squared < 1.0 {
                seen.count += 1.0;
                seen.offset += offset;
                seen.velocity += other.velocity;
                seen.crowding -= offset * max(0.0, 1.0 / (squared + 0.02) - 5.0);
            }
        }
    }
    return seen;
}

@compute @workgroup_size(256)
fn steer(@builtin(global_invocation_id) id: vec3<u32>) {
    let boid = sorted[id.x];
    let seen = look_around(id.x);
    var velocity = boid.velocity;
    if seen.count > 0.0 {
        velocity += 0.004 * seen.offset / seen.count
            + 0.12 * (seen.velocity / seen.count - velocity)
            + 0.0012 * seen.crowding;
    }
    let speed = max(length(velocity), 1e-6);
    velocity *= clamp(speed * 1.01, MIN_SPEED, MAX_SPEED) / speed;

    let size = vec2<f32>(grid);
    boids[id.x] = Boid(fract((boid.position + velocity) / size) * size, velocity);
}

@compute @workgroup_size(256)
fn measure(@builtin(global_invocation_id) id: vec3<u32>) {
    atomicAdd(&statistics.speed, u32(round(256.0 * length(boids[id.x].velocity))));
    atomicAdd(&statistics.neighbours, u32(look_around(id.x).count));
    atomicAdd(&statistics.boids, 1u);
    atomicMax(&statistics.fullest_cell, atomicLoad(&counts[id.x]));
}
