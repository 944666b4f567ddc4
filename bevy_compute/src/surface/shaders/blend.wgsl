// Pixels are 0xAARRGGBB with straight alpha. Blending is in integers, so every device agrees.

const REPLACE = 1u;

fn unpack(pixel: u32) -> vec4u {
    return (vec4(pixel) >> vec4(16u, 8u, 0u, 24u)) & vec4(255u);
}

fn pack(color: vec4u) -> u32 {
    return color.a << 24u | color.r << 16u | color.g << 8u | color.b;
}

// Rounds to the nearest, for a product of two bytes. Integer division is slow on most devices.
fn over_255(product: vec4u) -> vec4u {
    return ((product + 127u) * 0x8081u) >> vec4(23u);
}

// Rounds to the nearest. A float finds the quotient to within one, and the remainder says which.
fn divide(dividend: vec4u, divisor: vec4u) -> vec4u {
    let raised = dividend + (divisor >> vec4(1u));
    let guess = vec4u(vec4f(raised) / vec4f(divisor));
    return guess + vec4u((guess + 1u) * divisor <= raised) - vec4u(guess * divisor > raised);
}

// `mode` is a `Blend`.
fn mixed(top: vec4u, under: vec4u, mode: u32) -> vec4u {
    switch mode {
        case 2u: { return min(top + under, vec4(255u)); }
        case 3u: { return under - min(top, under); }
        case 4u: { return over_255(top * under); }
        case 5u: { return top + under - over_255(top * under); }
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
    let alpha = over_255(vec4(top.a * covered)).x;
    let hidden = select(alpha, covered, mode == REPLACE);
    if hidden == 0u {
        return pixel;
    }
#ifdef MIXES
    // Where there is nothing to mix with, the colour is the top one.
    let color = over_255(top * (255u - under.a) + mixed(top, under, mode) * under.a);
#else
    let color = top;
#endif
    let weights = vec2(alpha * 255u, under.a * (255u - hidden));
    let total = weights.x + weights.y;
    let sum = color.rgb * weights.x + under.rgb * weights.y;
    return pack(divide(vec4(sum, total), vec4(vec3(max(total, 1u)), 255u)));
}
