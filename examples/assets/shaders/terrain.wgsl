#import "shaders/noise.wgsl"::smooth_noise

struct Chunk {
    origin: vec3<f32>,
    crater: f32,
}

struct Case {
    edges: array<vec2<u32>, 6>,
    triangles: u32,
}

struct Triangle {
    corners: array<vec3<f32>, 3>,
    normals: array<vec3<f32>, 3>,
}

@group(0) @binding(0) var<uniform> chunk: Chunk;
@group(0) @binding(1) var<storage, read> cases: array<Case>;
@group(0) @binding(2) var<storage, read_write> triangles: array<Triangle>;
@group(0) @binding(3) var<storage, read_write> count: atomic<u32>;

fn ground_height(at: vec2<f32>) -> f32 {
    let place = vec3(at.x, 0.0, at.y);
    return 16.0 + 10.0 * smooth_noise(place / 40.0) + 3.5 * smooth_noise(place / 13.0);
}

// Positive underground.
fn depth(at: vec3<f32>) -> f32 {
    let ground = ground_height(at.xz) - at.y;
    if chunk.crater == 0.0 {
        return ground;
    }
    let middle = chunk.origin.xz + f32(#{WIDTH}) / 2.0;
    let outside_crater = distance(at, vec3(middle.x, ground_height(middle), middle.y)) - chunk.crater;
    // Far from the crater its depth must not count, or edges would move and leave seams.
    return select(ground, min(ground, outside_crater), outside_crater < 1.0);
}

fn corner_offset(corner: u32) -> vec3<f32> {
    return vec3<f32>(vec3(corner & 1u, (corner >> 1u) & 1u, corner >> 2u));
}

fn normal(at: vec3<f32>) -> vec3<f32> {
    let step = vec2(0.25, 0.0);
    return normalize(depth(at) - vec3(depth(at + step.xyy), depth(at + step.yxy), depth(at + step.yyx)));
}

@compute @workgroup_size(4, 4, 4)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let cell = chunk.origin + vec3<f32>(id);
    var depths: array<f32, 8>;
    for (var corner = 0u; corner < 8u; corner++) {
        depths[corner] = depth(cell + corner_offset(corner));
    }

    // A cube is six tetrahedra: one for each order of the axes on the way between opposite corners.
    for (var order = 0u; order < 6u; order++) {
        let first = 1u << (order / 2u);
        let second = 1u << ((order / 2u + 1u + order % 2u) % 3u);
        let corners = vec4(0u, first, first | second, 7u);
        var underground = 0u;
        for (var i = 0u; i < 4u; i++) {
            underground |= u32(depths[corners[i]] > 0.0) << i;
        }

        for (var n = 0u; n < cases[underground].triangles; n++) {
            var triangle: Triangle;
            var upward: vec3<f32>;
            for (var i = 0u; i < 3u; i++) {
                let edge = cases[underground].edges[3u * n + i];
                let below = corners[edge.x];
                let above = corners[edge.y];
                let along = depths[below] / (depths[below] - depths[above]);
                triangle.corners[i] = cell + mix(corner_offset(below), corner_offset(above), along);
                triangle.normals[i] = normal(triangle.corners[i]);
                upward = corner_offset(above) - corner_offset(below);
            }
            // The table leaves the winding open, so this turns each triangle to face the air.
            let c = triangle.corners;
            let normals = triangle.normals;
            if dot(cross(c[1] - c[0], c[2] - c[0]), upward) < 0.0 {
                triangle = Triangle(array(c[0], c[2], c[1]), array(normals[0], normals[2], normals[1]));
            }
            triangles[atomicAdd(&count, 1u)] = triangle;
        }
    }
}
