@group(0) @binding(0) var<uniform> sigma: f32;
@group(0) @binding(1) var input: texture_2d<f32>;
@group(0) @binding(2) var rows_out: texture_storage_2d<rgba16float, write>;
@group(0) @binding(3) var rows_in: texture_2d<f32>;
@group(0) @binding(4) var output: texture_storage_2d<rgba8unorm, write>;
@group(0) @binding(5) var<storage, read_write> histogram: array<atomic<u32>, 16>;

// Jobs see an sRGB image's stored values. Light adds up in linear ones, weighted by alpha.
fn decode(stored: vec4<f32>) -> vec4<f32> {
    let c = stored.rgb;
    return vec4(select(pow((c + 0.055) / 1.055, vec3(2.4)), c / 12.92, c <= vec3(0.04045)), 1.0) * stored.a;
}

fn encode(light: vec4<f32>) -> vec4<f32> {
    let c = light.rgb / max(light.a, 1e-6);
    return vec4(select(1.055 * pow(c, vec3(1.0 / 2.4)) - 0.055, c * 12.92, c <= vec3(0.0031308)), light.a);
}

// A Gaussian along one axis. The edge pixels carry on outwards.
fn blur(image: texture_2d<f32>, is_stored: bool, at: vec2<u32>, axis: vec2<i32>) -> vec4<f32> {
    let last = vec2<i32>(textureDimensions(image)) - 1;
    let reach = i32(ceil(3.0 * sigma));
    var sum = vec4(0.0);
    var weights = 0.0;
    for (var i = -reach; i <= reach; i++) {
        var texel = textureLoad(image, clamp(vec2<i32>(at) + i * axis, vec2(0), last), 0);
        if is_stored {
            texel = decode(texel);
        }
        let weight = exp(-f32(i * i) / (2.0 * sigma * sigma));
        sum += weight * texel;
        weights += weight;
    }
    return sum / weights;
}

@compute @workgroup_size(8, 8)
fn blur_rows(@builtin(global_invocation_id) id: vec3<u32>) {
    textureStore(rows_out, id.xy, blur(input, true, id.xy, vec2(1, 0)));
}

@compute @workgroup_size(8, 8)
fn blur_columns(@builtin(global_invocation_id) id: vec3<u32>) {
    textureStore(output, id.xy, encode(blur(rows_in, false, id.xy, vec2(0, 1))));
}

@compute @workgroup_size(8, 8)
fn count_brightness(@builtin(global_invocation_id) id: vec3<u32>) {
    let luma = dot(textureLoad(input, id.xy, 0).rgb, vec3(0.2126, 0.7152, 0.0722));
    atomicAdd(&histogram[u32(round(luma * 255.0)) / 16u], 1u);
}
