//! Writes the entry point that stands in front of the user's. No user text goes into it.

use naga::BuiltIn;

use super::{KERNEL, Packing, table};
use crate::shader::{
    interface::{Interface, Unit},
    kernel::Kernel,
};

pub(super) fn source(kernel: &Kernel, interface: &Interface, packing: Packing) -> String {
    let [width, height, depth] = interface.workgroup_size.to_array();
    let table = table_access(interface, packing);
    let ids = ids(interface, packing);

    let [mut parameters, mut arguments, mut passed_through] = [const { String::new() }; 3];
    for (position, (builtin, _)) in kernel.builtins().into_iter().enumerate() {
        let mut pass = |name: &'static str| {
            passed_through += &format!("@builtin({name}) {name}: u32,");
            (name, "u32")
        };
        let (value, ty) = match builtin {
            BuiltIn::GlobalInvocationId => ("global", "vec3u"),
            BuiltIn::LocalInvocationId => ("local", "vec3u"),
            BuiltIn::LocalInvocationIndex => ("local_index", "u32"),
            BuiltIn::WorkGroupId => ("workgroup", "vec3u"),
            BuiltIn::NumWorkGroups => ("workgroups", "vec3u"),
            BuiltIn::NumSubgroups => pass("num_subgroups"),
            BuiltIn::SubgroupId => pass("subgroup_id"),
            BuiltIn::SubgroupSize => pass("subgroup_size"),
            BuiltIn::SubgroupInvocationId => pass("subgroup_invocation_id"),
            // Validation allows a compute shader no other input but the workgroup size.
            _ => ("SIZE", "vec3u"),
        };
        parameters += &format!(", input{position}: {ty}");
        arguments += &format!(", {value}");
    }

    let job_type = format!("array<u32, {}>", table::job_words(interface));

    let word = |word: usize| format!("record[{}][{}]", 1 + word / 4, word % 4);
    let ranges = (0..interface.columns()).map(|column| {
        let is_shared = interface
            .buffers
            .get(column)
            .is_some_and(|used| used.is_shared);
        let (start, len) = (word(2 * column), word(2 * column + 1));
        match packing == Packing::Fused && !is_shared {
            true => format!(", {start} + found.nth * max({len}, 1u), {len}"),
            false => format!(", {start}, {len}"),
        }
    });
    let ranges: String = ranges
        .chain(
            interface
                .report_index
                .map(|_| ", global.x, global.y, global.z".into()),
        )
        .collect();
    format!(
        "
        const SIZE = vec3({width}u, {height}u, {depth}u);
        {table}
        fn {KERNEL}(job: {job_type} {parameters}) {{}}

        // Most extents are a row, which spares the divisions.
        fn bevy_compute_unflatten(index: u32, extent: vec3u) -> vec3u {{
            if extent.y == 1u && extent.z == 1u {{
                return vec3(index, 0u, 0u);
            }}
            let row = index / extent.x;
            return vec3(index - row * extent.x, row % extent.y, row / extent.y);
        }}

        @compute @workgroup_size({width}, {height}, {depth})
        fn bevy_compute_main(
            @builtin(workgroup_id) real_workgroup: vec3u,
            @builtin(num_workgroups) real_workgroups: vec3u,
            @builtin(local_invocation_id) real_local: vec3u,
            @builtin(local_invocation_index) real_local_index: u32,
            {passed_through}
        ) {{
            {ids}
            {KERNEL}({job_type}(items.x, items.y, items.z {ranges}) {arguments});
        }}"
    )
}

/// Statements that find the job's record, and work out each builtin as if the job ran alone.
fn ids(interface: &Interface, packing: Packing) -> String {
    const FROM_WORKGROUP: &str = "
        let local = real_local;
        let local_index = real_local_index;
        let global = workgroup * SIZE + local;";
    const FROM_INVOCATION: &str = "
        let global = bevy_compute_unflatten(step, items);
        let workgroup = global / SIZE;
        let local = global % SIZE;
        let local_index = local.x;";
    const WORKGROUP: &str = "let workgroup = bevy_compute_unflatten(step, workgroups);";

    if packing == Packing::Indirect {
        return format!(
            "
            let record = bevy_compute_head.record;
            let workgroups = real_workgroups;
            let workgroup = real_workgroup;
            let items = workgroups * SIZE;
            {FROM_WORKGROUP}"
        );
    }
    let (unit, rest) = match interface.unit {
        Unit::Invocation => (
            "group * SIZE.x + real_local_index",
            FROM_INVOCATION.to_owned(),
        ),
        Unit::Tile => (
            "group",
            format!("{WORKGROUP} {FROM_WORKGROUP} if any(global >= items) {{ return; }}"),
        ),
        Unit::Workgroup => ("group", format!("{WORKGROUP} {FROM_WORKGROUP}")),
    };

    format!(
        "
        let group = real_workgroup.y * real_workgroups.x + real_workgroup.x;
        let unit = {unit};
        if unit >= bevy_compute_head.header.x {{ return; }}
        let found = bevy_compute_find(unit, real_workgroup.z);
        let record = found.record;
        let step = found.step;
        let items = record[0].yzw;
        let workgroups = (items - 1u) / SIZE + 1u;
        {rest}"
    )
}

/// Declares the table, and a function that finds a unit's job in it.
fn table_access(interface: &Interface, packing: Packing) -> String {
    let size = table::record_words(interface) / 4;
    let (table_index, head_index) = (interface.table_index, interface.head_index);
    let (head_index, table, search) = match packing {
        Packing::Alone | Packing::Indirect => (table_index, String::new(), String::new()),
        Packing::Fused => (
            head_index,
            format!(
                "@group(0) @binding({table_index}) var<storage, read> bevy_compute_table: array<vec4u>;"
            ),
            search(interface, size),
        ),
    };
    format!(
        "
        alias BevyComputeRecord = array<vec4u, {size}>;
        struct BevyComputeHead {{ header: vec4u, record: BevyComputeRecord }}
        // The job is the record's `nth`, and the unit is the job's `step`.
        struct BevyComputeFound {{ record: BevyComputeRecord, nth: u32, step: u32 }}

        @group(0) @binding({head_index}) var<uniform> bevy_compute_head: BevyComputeHead;
        {table}

        fn bevy_compute_find(unit: u32, layer: u32) -> BevyComputeFound {{
            {search}
            return BevyComputeFound(bevy_compute_head.record, layer, unit);
        }}"
    )
}

/// Statements that return the job, unless the table is layered.
fn search(interface: &Interface, size: usize) -> String {
    let loads: String = (0..size)
        .map(|i| format!("bevy_compute_table[{}u + low * {size}u],", 1 + i))
        .collect();
    let extent = match interface.unit {
        Unit::Invocation => "record[0].yzw",
        Unit::Tile | Unit::Workgroup => "(record[0].yzw - 1u) / SIZE + 1u",
    };
    format!(
        "
        let header = bevy_compute_head.header;
        // Mesa's software driver would compile the shader anew for each dispatch if this went by
        // the uniform alone.
        if layer >= header.w {{
            let bucket = unit >> header.y;
            let buckets = bevy_compute_table[header.z + bucket / 2u];
            var low = select(buckets.x, buckets.z, bucket % 2u == 1u);
            var high = select(buckets.y, buckets.w, bucket % 2u == 1u);
            while low < high {{
                let middle = (low + high + 1u) / 2u;
                let reached = bevy_compute_table[1u + middle * {size}u].x <= unit;
                low = select(low, middle, reached);
                high = select(middle - 1u, high, reached);
            }}
            let record = BevyComputeRecord({loads});
            let extent = {extent};
            let each = extent.x * extent.y * extent.z;
            let step = unit - record[0].x;
            if step < each {{
                return BevyComputeFound(record, 0u, step);
            }}
            let nth = step / each;
            return BevyComputeFound(record, nth, step - nth * each);
        }}"
    )
}
