@group(0) @binding(0) var<uniform> angle: f32;
@group(0) @binding(1) var input: texture_2d<f32>;
@group(0) @binding(2) var smoothly: sampler;
@group(0) @binding(3) var output: texture_storage_2d<rgba8unorm, write>;

// Turns the picture about its centre, by less toward the edges.
@compute @workgroup_size(8, 8)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let size = vec2<f32>(textureDimensions(input));
    let offset = vec2<f32>(id.xy) + 0.5 - size / 2.0;
    let turn = angle * exp(-length(offset) / size.y);
    let turned = mat2x2(cos(turn), sin(turn), -sin(turn), cos(turn)) * offset;
    textureStore(output, id.xy, textureSampleLevel(input, smoothly, turned / size + 0.5, 0.0));
}
