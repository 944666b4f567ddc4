struct Boid {
    position: vec2<f32>,
    velocity: vec2<f32>,
}

@group(#{MATERIAL_BIND_GROUP}) @binding(0) var<storage, read> boids: array<Boid>;
@group(#{MATERIAL_BIND_GROUP}) @binding(1) var<uniform> grid: vec4<f32>;

struct Corner {
    @builtin(position) position: vec4<f32>,
    @location(0) colour: vec3<f32>,
}

// `which.x` is the boid and `which.y` the corner of its triangle. The world fills the view.
@vertex
fn vertex(@location(0) which: vec3<f32>) -> Corner {
    let boid = boids[u32(which.x)];
    let ahead = normalize(boid.velocity);
    let shape = array(vec2(0.3, 0.0), vec2(-0.15, 0.1), vec2(-0.15, -0.1))[u32(which.y)];
    let place = boid.position + shape.x * ahead + shape.y * vec2(-ahead.y, ahead.x);

    let hue = 0.55 + 0.45 * cos(atan2(ahead.y, ahead.x) + vec3(0.0, 2.1, 4.2));
    return Corner(vec4(2.0 * place / grid.xy - 1.0, 0.5, 1.0), hue * hue);
}

@fragment
fn fragment(corner: Corner) -> @location(0) vec4<f32> {
    return vec4(corner.colour, 1.0);
}
