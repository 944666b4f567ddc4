// A number from 0 up to 1 that depends on nothing but `seed`.
fn random(seed: vec3<u32>) -> f32 {
    var bits = (seed.x * 0x9e3779b1u) ^ (seed.y * 0x85ebca77u) ^ (seed.z * 0xc2b2ae3du);
    bits = (bits ^ (bits >> 16u)) * 0x7feb352du;
    bits = (bits ^ (bits >> 15u)) * 0x846ca68bu;
    return f32((bits ^ (bits >> 16u)) >> 8u) / 16777216.0;
}

// From -1 to 1, with features about one unit across.
fn smooth_noise(at: vec3<f32>) -> f32 {
    let corner = bitcast<vec3<u32>>(vec3<i32>(floor(at)));
    let blend = smoothstep(vec3(0.0), vec3(1.0), fract(at));
    var sum = 0.0;
    for (var i = 0u; i < 8u; i++) {
        let step = vec3(i & 1u, (i >> 1u) & 1u, i >> 2u);
        let weights = mix(1.0 - blend, blend, vec3<f32>(step));
        sum += weights.x * weights.y * weights.z * random(corner + step);
    }
    return 2.0 * sum - 1.0;
}
