struct Node { min: vec3<f32>, after: u32, max: vec3<f32>, sphere: u32 }
struct Ray { origin: vec3<f32>, direction: vec3<f32> }
struct Hit { sphere: u32, distance: f32 }

const MISS = 0xffffffffu;

@group(0) @binding(0) var<storage, read> bvh: array<Node>;
@group(0) @binding(1) var<storage, read> rays: array<Ray>;
@group(0) @binding(2) var<storage, read_write> hits: array<Hit>;

fn enters(ray: Ray, node: Node, before: f32) -> bool {
    let a = (node.min - ray.origin) / ray.direction;
    let b = (node.max - ray.origin) / ray.direction;
    let near = min(a, b);
    let far = max(a, b);
    return max(max(near.x, near.y), max(near.z, 0.0)) <= min(min(far.x, far.y), min(far.z, before));
}

// Not above zero for a miss.
fn distance_to_sphere(ray: Ray, leaf: Node) -> f32 {
    let radius = (leaf.max.x - leaf.min.x) / 2.0;
    let to_center = (leaf.min + leaf.max) / 2.0 - ray.origin;
    let along = dot(to_center, ray.direction);
    let aside = to_center - along * ray.direction;
    let depth = radius * radius - dot(aside, aside);
    return select(0.0, along - sqrt(max(depth, 0.0)), depth >= 0.0);
}

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let ray = rays[id.x];
    var hit = Hit(MISS, 1e30);
    var index = 0u;
    while index < arrayLength(&bvh) {
        let node = bvh[index];
        let is_entered = enters(ray, node, hit.distance);
        if is_entered && node.sphere != MISS {
            let distance = distance_to_sphere(ray, node);
            if distance > 0.0 && distance < hit.distance {
                hit = Hit(node.sphere, distance);
            }
        }
        index = select(node.after, index + 1u, is_entered);
    }
    hits[id.x] = hit;
}
