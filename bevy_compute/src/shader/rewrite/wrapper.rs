//! Writes the entry point that stands in front of the user's. No user text goes into it.

use naga::BuiltIn;

use super::{
    KERNEL, Packing,
    table::{
        self, BUCKET_SHIFT, BUCKETS_OFFSET, FIRST_UNIT, ITEMS, RANGES, TOTAL_UNITS, ZERO_ELEMENTS,
    },
};
use crate::shader::interface::{Interface, Kernel};

pub(super) fn source(kernel: &Kernel, interface: &Interface, packing: Packing) -> String {
    let [width, height, depth] = interface.workgroup_size;
    let table = table_access(interface, packing);

    // `step` counts the job's own units from 0.
    let (unit, workgroup, local, local_index) = if interface.cooperative {
        ("group".to_owned(), "step".to_owned(), "real_local", "lane")
    } else {
        let unit = format!("group * {}u + lane", interface.units_per_workgroup());
        (
            unit,
            format!("step / {width}u"),
            "vec3(step % WIDTH, 0u, 0u)",
            "local.x",
        )
    };

    let (mut parameters, mut arguments, mut passed_through) =
        (String::new(), String::new(), String::new());
    for (position, (builtin, _)) in kernel.builtins().into_iter().enumerate() {
        let mut pass = |name: &'static str| {
            passed_through += &format!("@builtin({name}) {name}: u32,");
            (name, "u32")
        };
        let (value, ty) = match builtin {
            BuiltIn::GlobalInvocationId => ("global", "vec3u"),
            BuiltIn::LocalInvocationId => ("local", "vec3u"),
            BuiltIn::LocalInvocationIndex => (local_index, "u32"),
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
    let global = match interface.cooperative {
        true => "workgroup * SIZE + local",
        false => "vec3(step, 0u, 0u)",
    };

    let job_type = format!("array<u32, {}>", table::job_words(interface));
    let job_words: String = (0..interface.used.len())
        .map(|column| {
            let (start, zero) = (RANGES + 2 * column, ZERO_ELEMENTS + column);
            let len = start + 1;
            format!(
                "bevy_compute_word(record + {start}u), bevy_compute_word(record + {len}u), \
                 bevy_compute_word({zero}u),"
            )
        })
        .collect();

    format!(
        "
        const WIDTH = {width}u;
        const SIZE = vec3(WIDTH, {height}u, {depth}u);
        {table}
        fn {KERNEL}(job: {job_type} {parameters}) {{}}

        @compute @workgroup_size({width}, {height}, {depth})
        fn bevy_compute_main(
            @builtin(workgroup_id) folded: vec3u,
            @builtin(num_workgroups) grid: vec3u,
            @builtin(local_invocation_id) real_local: vec3u,
            @builtin(local_invocation_index) lane: u32,
            {passed_through}
        ) {{
            let group = folded.y * grid.x + folded.x;
            let unit = {unit};
            if unit >= bevy_compute_word({TOTAL_UNITS}u) {{
                return;
            }}
            let record = bevy_compute_record(unit);
            let step = unit - bevy_compute_word(record + {FIRST_UNIT}u);
            let items = bevy_compute_word(record + {ITEMS}u);

            let workgroups = vec3((items + WIDTH - 1u) / WIDTH, 1u, 1u);
            let workgroup = vec3({workgroup}, 0u, 0u);
            let local = {local};
            let global = {global};
            {KERNEL}({job_type}({job_words}) {arguments});
        }}"
    )
}

/// Declares the table, a function that reads a word of it, and one that finds a unit's record.
fn table_access(interface: &Interface, packing: Packing) -> String {
    let (header, record) = (
        table::header_words(interface),
        table::record_words(interface),
    );
    let (declaration, word, search) = match packing {
        Packing::Alone => (
            format!(
                "var<uniform> bevy_compute_table: array<vec4u, {}>",
                (header + record).div_ceil(4)
            ),
            "bevy_compute_table[i / 4u][i % 4u]",
            format!("return {header}u;"),
        ),
        Packing::Fused => (
            "var<storage, read> bevy_compute_table: array<u32>".to_owned(),
            "bevy_compute_table[i]",
            format!(
                "
                let shift = bevy_compute_word({BUCKET_SHIFT}u);
                let bucket = bevy_compute_word({BUCKETS_OFFSET}u) + (unit >> shift);
                var low = bevy_compute_word(bucket);
                var high = bevy_compute_word(bucket + 1u);
                while low < high {{
                    let middle = (low + high + 1u) / 2u;
                    if bevy_compute_word({header}u + middle * {record}u + {FIRST_UNIT}u) <= unit {{
                        low = middle;
                    }} else {{
                        high = middle - 1u;
                    }}
                }}
                return {header}u + low * {record}u;"
            ),
        ),
    };
    let index = interface.table_index;
    format!(
        "
        @group(0) @binding({index}) {declaration};
        fn bevy_compute_word(i: u32) -> u32 {{ return {word}; }}
        fn bevy_compute_record(unit: u32) -> u32 {{ {search} }}"
    )
}
