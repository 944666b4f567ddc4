//! Jobs with no struct.

use bevy::{prelude::*, shader::ShaderRef};
use bevy_compute::{ShaderCheck, prelude::*};

use crate::support::{Bench, assert_mentions};

fn shader() -> ShaderRef {
    wgsl!(
        "@group(0) @binding(4) var<uniform> shift: vec3f;
         @group(0) @binding(2) var<storage, read> input: array<f32>;
         @group(0) @binding(0) var<storage, read_write> output: array<vec3f>;
         @compute @workgroup_size(64)
         fn main(@builtin(global_invocation_id) id: vec3u) { output[id.x] += input[id.x] + shift; }"
    )
}

fn job(input: &[f32]) -> DynamicJob {
    DynamicJob::new(shader())
        .with("shift", Vec3::new(0.0, 10.0, 20.0))
        .with("input", input.to_vec())
        .with("output", vec![Vec3::ZERO; input.len()])
        .dispatch("input")
}

#[test]
fn values_go_by_name_and_jobs_fuse() -> Result {
    let mut bench = Bench::new();
    ShaderCheck::new().of_job(&job(&[]))?;
    let done = bench.run_all([job(&[1.0]), job(&[2.0, 3.0])])?;
    assert_eq!(
        done[1].get::<Vec<Vec3>>("output")?,
        &[Vec3::new(2.0, 12.0, 22.0), Vec3::new(3.0, 13.0, 23.0)]
    );
    assert_eq!(
        (bench.stats().dispatches, bench.stats().bytes_downloaded),
        (1, 3 * 16)
    );
    Ok(())
}

#[test]
fn an_edit_reruns_it_and_so_does_another_type_of_value() -> Result {
    let mut bench = Bench::new();
    let entity = bench.spawn(job(&[1.0]), ());
    let first = |job: &DynamicJob| job.get::<Vec<Vec3>>("output").unwrap()[0].x;
    bench.until(entity, |job| first(job) == 1.0);

    bench
        .edit::<DynamicJob>(entity)
        .get_mut::<Vec<f32>>("input")?[0] = 5.0;
    bench.frames(2);
    assert_eq!(first(bench.get(entity)), 6.0);

    bench
        .edit::<DynamicJob>(entity)
        .set("input", GpuVec::from(vec![100.0_f32]));
    bench.until(entity, |job| first(job) != 6.0);
    assert_eq!(first(bench.get(entity)), 106.0);
    Ok(())
}

#[test]
fn a_wrong_name_lists_the_names_that_exist() {
    let mut bench = Bench::new();
    assert_mentions(
        &bench.error_of(job(&[1.0]).with("shfit", 1.0_f32)),
        &["no variable `shfit`", "`shift`, `input`, `output`"],
    );
    assert_mentions(
        &bench.error_of(job(&[1.0]).dispatch("inptu")),
        &["`inptu`", "`shift`, `input`, `output`"],
    );
    assert_mentions(
        &job(&[]).get::<u32>("out").unwrap_err().to_string(),
        &["`out`", "`shift`, `input`, `output`"],
    );
    assert_mentions(
        &bench.error_of(job(&[1.0]).with("input", vec![1_u32])),
        &["`input`", "Rust holds `u32`"],
    );
    assert_mentions(
        &bench.error_of(DynamicJob::new(shader()).over(1)),
        &["no field is bound to `shift`"],
    );
}

#[test]
fn it_takes_images_too() -> Result {
    let mut bench = Bench::new();
    let image = crate::textures::blank(
        &mut bench,
        UVec3::new(2, 1, 1),
        bevy::render::render_resource::TextureFormat::R32Uint,
    );
    let shader = wgsl!(
        "@group(0) @binding(0) var out: texture_storage_2d<r32uint, write>;
         @compute @workgroup_size(8, 8)
         fn main(@builtin(global_invocation_id) id: vec3u) { textureStore(out, id.xy, vec4(id.x + #{BASE}u)); }"
    );
    let base = bevy::shader::ShaderDefVal::UInt("BASE".into(), 7);
    bench.run(DynamicJob::new(shader).def(base).with_storage_texture(
        "out",
        image.clone(),
        true,
    ))?;
    assert_eq!(
        crate::textures::data(&bench, &image),
        [7, 0, 0, 0, 8, 0, 0, 0]
    );
    Ok(())
}

#[test]
fn a_table_a_texture_and_its_sampler_go_by_name() {
    let mut bench = Bench::new();
    let white = bench.world().add_asset(Image::default());
    let table = GpuVec::from(vec![3.0_f32, 5.0]);
    let job = |_| {
        let shader = wgsl!(
            "@group(0) @binding(0) var<storage, read> table: array<f32>;
            @group(0) @binding(1) var picture: texture_2d<f32>;
            @group(0) @binding(2) var lens: sampler;
            @group(0) @binding(3) var<storage, read_write> out: f32;
            @compute @workgroup_size(1)
            fn main() { out = table[1] * textureSampleLevel(picture, lens, vec2(0.5), 0.0).g; }"
        );
        DynamicJob::new(shader)
            .with_read_only("table", GpuVec::<f32>::zeroed(1))
            // It is still only read, or the jobs would not fuse.
            .with("table", table.share())
            .with_texture("picture", white.clone())
            .with_sampler("lens", white.clone())
            .with("out", 0.0_f32)
            .over(1)
    };
    let done = bench.run_all((0..2).map(job)).unwrap();
    assert!(done.iter().all(|job| job.get("out") == Ok(&5.0_f32)));
    assert_eq!(bench.stats().dispatches, 1);
}
