#define_import_path bevy_compute

// The number of items that this dispatch was asked to run, on each axis. A kernel that cooperates
// gets whole workgroups, so some of its invocations can be past it.
//
// The rewrite replaces the body.
fn item_count() -> vec3<u32> {
    return vec3(0u);
}

// Each of these puts a value in Bevy's log, with the job's entity and the invocation.
fn print_u32(value: u32) { record_print(0u, 1u, vec4(value)); }
fn print_i32(value: i32) { record_print(1u, 1u, vec4(bitcast<u32>(value))); }
fn print_f32(value: f32) { record_print(2u, 1u, vec4(bitcast<u32>(value))); }
fn print_vec4u(value: vec4u) { record_print(0u, 4u, value); }
fn print_vec4i(value: vec4i) { record_print(1u, 4u, bitcast<vec4u>(value)); }
fn print_vec4f(value: vec4f) { record_print(2u, 4u, bitcast<vec4u>(value)); }

// Logs an error with `value` unless `holds`. The invocation goes on.
fn assert(holds: bool, value: u32) {
    if !holds {
        let place = atomicAdd(&report.failed, 1u);
        if place < 16u {
            report.entries[64u + place] = Entry(origin(), vec4(value), vec4(0u, 1u, 0u, 0u));
        }
    }
}

// The rest is not for users. The executor's `probes` reads this layout.

struct Entry {
    origin: vec4u,
    value: vec4u,
    // The kind of number, and how many.
    form: vec4u,
}

struct Report {
    printed: atomic<u32>,
    failed: atomic<u32>,
    entries: array<Entry, 80>,
}

@group(0) @binding(999) var<storage, read_write> report: Report;

// A number for the run, and the invocation's global id. The rewrite replaces the body.
fn origin() -> vec4u {
    return vec4(0u);
}

fn record_print(kind: u32, count: u32, value: vec4u) {
    let place = atomicAdd(&report.printed, 1u);
    if place < 64u {
        report.entries[place] = Entry(origin(), value, vec4(kind, count, 0u, 0u));
    }
}
