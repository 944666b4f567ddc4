@group(0) @binding(0) var<uniform> size: vec2u;
@group(0) @binding(1) var<storage, read_write> pixels: array<u32>;
@group(0) @binding(2) var<storage, read> bounds: array<vec4f>;
@group(0) @binding(3) var<storage, read> paints: array<vec2u>;
@group(0) @binding(4) var<storage, read> tiles: array<vec4u>;
@group(0) @binding(5) var<storage, read> lists: array<u32>;

@compute @workgroup_size(#{TILE}, #{TILE})
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_id) local: vec3u) {
    let tile = tiles[group.x];
    let at = tile.xy + local.xy;
    if any(at >= size) {
        return;
    }
    var pixel = pixels[at.y * size.x + at.x];
    for (var i = tile.z; i < tile.w; i++) {
        let rect = lists[i];
        let paint = paints[rect];
        pixel = blend(unpack(paint.x), pixel, paint.y, coverage(at, bounds[rect]));
    }
    pixels[at.y * size.x + at.x] = pixel;
}
