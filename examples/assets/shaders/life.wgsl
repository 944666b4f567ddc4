// Red says whether a cell is alive. Blue fades after it dies, which leaves trails.

@group(0) @binding(0) var cells: texture_2d<f32>;
@group(0) @binding(1) var next: texture_storage_2d<rgba8unorm, write>;
@group(0) @binding(2) var<storage, read_write> population: atomic<u32>;

// The edges wrap around.
fn cell(at: vec2<i32>) -> vec4<f32> {
    let size = vec2<i32>(textureDimensions(cells));
    let inside = at + select(vec2(0), size, at < vec2(0)) - select(vec2(0), size, at >= size);
    return textureLoad(cells, inside, 0);
}

@compute @workgroup_size(8, 8)
fn step(@builtin(global_invocation_id) id: vec3<u32>) {
    let at = vec2<i32>(id.xy);
    let own = cell(at);
    let neighbours = cell(at + vec2(-1, -1)).r + cell(at + vec2(0, -1)).r + cell(at + vec2(1, -1)).r
        + cell(at + vec2(-1, 0)).r + cell(at + vec2(1, 0)).r
        + cell(at + vec2(-1, 1)).r + cell(at + vec2(0, 1)).r + cell(at + vec2(1, 1)).r;

    let lives = neighbours == 3.0 || (neighbours == 2.0 && own.r == 1.0);
    let trail = own.b * 0.995;
    textureStore(next, at, select(vec4(0.0, 0.4 * trail, trail, 1.0), vec4(1.0), lives));
}

@compute @workgroup_size(8, 8)
fn count(@builtin(global_invocation_id) id: vec3<u32>) {
    if textureLoad(cells, id.xy, 0).r == 1.0 {
        atomicAdd(&population, 1u);
    }
}
