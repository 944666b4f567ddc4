@group(0) @binding(0) var<uniform> size: vec2u;
@group(0) @binding(1) var<storage, read> pixels: array<u32>;
@group(0) @binding(2) var image: texture_storage_2d<rgba8unorm, write>;

@compute @workgroup_size(16, 8)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if all(id.xy < size) {
        textureStore(image, id.xy, unpack4x8unorm(pixels[id.y * size.x + id.x]).bgra);
    }
}
