@group(0) @binding(0) var<storage, read_write> value: u32;

@compute @workgroup_size(1)
fn main() {
    value *= 2u;
}
