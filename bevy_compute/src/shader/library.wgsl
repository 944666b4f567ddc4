#define_import_path bevy_compute

// The number of items that this dispatch was asked to run, on each axis. A kernel that cooperates
// gets whole workgroups, so some of its invocations can be past it.
//
// The rewrite replaces the body.
fn item_count() -> vec3<u32> {
    return vec3(0u);
}
