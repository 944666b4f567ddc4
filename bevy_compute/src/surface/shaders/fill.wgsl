@group(0) @binding(0) var<uniform> color: u32;
@group(0) @binding(1) var<storage, read_write> pixels: array<u32>;

@compute @workgroup_size(256)
fn main(@builtin(global_invocation_id) id: vec3u) {
    pixels[id.x] = color;
}
