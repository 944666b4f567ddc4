// Does many small copies between two buffers. Eight invocations share each.

// The number of moves, and then for each the word that it reads first, the word that it writes
// first, and how many words it is.
@group(0) @binding(0) var<storage, read> moves: array<u32>;
@group(0) @binding(1) var<storage, read> source: array<u32>;
@group(0) @binding(2) var<storage, read_write> destination: array<u32>;

// In place of the word that a move reads first, this has it write zeros.
const NOWHERE = 0xffffffffu;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) grid: vec3u) {
    let index = id.y * grid.x * 8u + id.x / 8u;
    if index >= moves[0] {
        return;
    }
    let read = moves[3u * index + 1u];
    let written = moves[3u * index + 2u];
    let count = moves[3u * index + 3u];
    for (var word = id.x % 8u; word < count; word += 8u) {
        var value = 0u;
        if read != NOWHERE {
            value = source[read + word];
        }
        destination[written + word] = value;
    }
}
