@group(0) @binding(0) var<storage, read_write> pixels: array<u32>;
// As large as the surface, and multiplied by its alpha.
@group(0) @binding(1) var layer: texture_2d<f32>;

@compute @workgroup_size(32, 4)
fn main(@builtin(global_invocation_id) id: vec3u) {
    var top = textureLoad(layer, id.xy, 0);
    if top.a == 0.0 {
        return;
    }
#ifdef LINEAR
    top = vec4(to_srgb(to_linear(top.rgb) / top.a) * top.a, top.a);
#endif
    let index = id.y * textureDimensions(layer).x + id.x;
    let under = unpack4x8unorm(pixels[index]).bgra;
    let sum = top + vec4(under.rgb, 1.0) * (under.a * (1.0 - top.a));
    pixels[index] = pack4x8unorm(vec4(sum.bgr * (1.0 / sum.a), sum.a));
}
