// Pixels are 0xAARRGGBB with straight alpha. Blending is in integers, so every device agrees.

const REPLACE = 1u;

fn unpack(pixel: u32) -> vec4u {
    return (vec4(pixel) >> vec4(16u, 8u, 0u, 24u)) & vec4(255u);
}

fn pack(color: vec4u) -> u32 {
    return color.a << 24u | color.r << 16u | color.g << 8u | color.b;
}

// `mode` is a `Blend`.
fn mixed(top: vec3u, under: vec3u, mode: u32) -> vec3u {
    switch mode {
        case 2u: { return min(top + under, vec3(255u)); }
        case 3u: { return under - min(top, under); }
        case 4u: { return (top * under + 127u) / 255u; }
        case 5u: { return top + under - (top * under + 127u) / 255u; }
        case 6u: { return max(top, under); }
        case 7u: { return min(top, under); }
        case 8u: { return max(top, under) - min(top, under); }
        default: { return top; }
    }
}

// How much of a pixel is within `bounds`, which is two corners, from 0 to 255.
fn coverage(pixel: vec2u, bounds: vec4f) -> u32 {
    let corner = vec2f(pixel);
    let inside = saturate(min(corner + 1.0, bounds.zw) - max(corner, bounds.xy));
    return u32(inside.x * inside.y * 255.0 + 0.5);
}

fn blend(top: vec4u, pixel: u32, mode: u32, covered: u32) -> u32 {
    if covered == 255u && (mode == REPLACE || (mode == 0u && top.a == 255u)) {
        return pack(top);
    }
    let under = unpack(pixel);
    let alpha = (top.a * covered + 127u) / 255u;
    let hidden = select(alpha, covered, mode == REPLACE);
    if hidden == 0u {
        return pixel;
    }
    // Where there is nothing to mix with, the colour is the top one.
    let color = (top.rgb * (255u - under.a) + mixed(top.rgb, under.rgb, mode) * under.a + 127u) / 255u;
    let weights = vec2(alpha * 255u, under.a * (255u - hidden));
    let total = weights.x + weights.y;
    let rgb = (color * weights.x + under.rgb * weights.y + total / 2u) / max(total, 1u);
    return pack(vec4(rgb, (total + 127u) / 255u));
}
