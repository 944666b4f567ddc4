struct Stamp {
    bounds: vec4f,
    part: vec4u,
    scale: vec2f,
    first: vec2u,
    width: u32,
    source_width: u32,
    mode: u32,
    tint: u32,
}

@group(0) @binding(0) var<uniform> stamp: Stamp;
@group(0) @binding(1) var<storage, read_write> pixels: array<u32>;

#ifdef FROM_IMAGE
@group(0) @binding(2) var source: texture_2d<f32>;

fn fetch(at: vec2u) -> vec4u {
    var texel = saturate(textureLoad(source, at, 0));
#ifdef LINEAR
    texel = vec4(to_srgb(texel.rgb), texel.a);
#endif
    return vec4u(texel * 255.0 + 0.5);
}
#else
@group(0) @binding(2) var<storage, read> source: array<u32>;

fn fetch(at: vec2u) -> vec4u {
    return unpack(source[at.y * stamp.source_width + at.x]);
}
#endif

fn fetch_within_part(at: vec2f) -> vec4u {
    return fetch(vec2u(clamp(at, vec2f(stamp.part.xy), vec2f(stamp.part.zw - 1u))));
}

// Weighted by alpha, so that the colour of a transparent neighbour does not show.
fn weighted(at: vec2f, weight: f32) -> vec4f {
    let color = vec4f(fetch_within_part(at));
    return vec4(color.rgb * color.a, color.a) * weight;
}

fn interpolate(position: vec2f) -> vec4u {
    let corner = floor(position - 0.5);
    let far = position - 0.5 - corner;
    let near = 1.0 - far;
    let sum = weighted(corner, near.x * near.y) + weighted(corner + vec2(1.0, 0.0), far.x * near.y)
        + weighted(corner + vec2(0.0, 1.0), near.x * far.y) + weighted(corner + 1.0, far.x * far.y);
    return vec4u(vec4(sum.rgb / max(sum.a, 1e-6), sum.a) + 0.5);
}

@compute @workgroup_size(16, 8)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let at = stamp.first + id.xy;
    let position = vec2f(stamp.part.xy) + (vec2f(at) + 0.5 - stamp.bounds.xy) * stamp.scale;
#ifdef INTERPOLATES
    let color = interpolate(position);
#else
    let color = fetch_within_part(position);
#endif
    let top = over_255(color * unpack(stamp.tint));
    let index = at.y * stamp.width + at.x;
    pixels[index] = blend(top, pixels[index], stamp.mode, coverage(at, stamp.bounds));
}
