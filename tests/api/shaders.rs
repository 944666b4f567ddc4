//! Where shaders come from: files, handles, embedded assets and imports, and their reloads.

use std::{fs, time::Duration};

use bevy::{
    asset::{embedded_asset, uuid_handle},
    prelude::*,
    shader::{ShaderDefVal, ShaderRef},
};
use bevy_compute::prelude::*;
use tempfile::TempDir;

use crate::support::{Rig, Seen::*, assert_mentions, assets_in, shader};

/// Runs `main.wgsl` of its asset folder. `total` lives on the GPU alone.
#[derive(Component, AsComputeBindGroup, Clone, Debug, PartialEq, Default)]
struct FromFile {
    #[storage(0, staging)]
    out: u32,
    #[storage(1)]
    total: u32,
}

impl Compute for FromFile {
    fn compute_shader() -> ShaderRef {
        "main.wgsl".into()
    }
}

const MAIN: &str = r#"#import "step.wgsl"::step_size
@group(0) @binding(0) var<storage, read_write> out: u32;
@group(0) @binding(1) var<storage, read_write> total: u32;
@compute @workgroup_size(1)
fn main() {
    total += step_size();
    out = total;
}
"#;

fn step(size: &str) -> String {
    format!("fn step_size() -> u32 {{\n    return {size};\n}}\n")
}

fn out(out: u32) -> FromFile {
    FromFile { out, total: 0 }
}

/// Starts one job on these files.
fn with_files(files: &[(&str, &str)]) -> (Rig<FromFile>, TempDir) {
    let folder = TempDir::new().unwrap();
    files
        .iter()
        .for_each(|(name, text)| fs::write(folder.path().join(name), text).unwrap());
    let mut rig = Rig::loading(assets_in(folder.path()), |_| {});
    rig.spawn(FromFile::default());
    (rig, folder)
}

fn save(rig: &mut Rig<FromFile>, folder: &TempDir, name: &'static str, text: &str) {
    fs::write(folder.path().join(name), text).unwrap();
    rig.world().resource::<AssetServer>().reload(name);
}

#[test]
fn a_file_runs_however_it_was_saved() {
    let forms: [fn(&str) -> String; 6] = [
        |text| text.to_owned(),
        |text| text.replace('\n', "\r\n"),
        |text| format!("\u{feff}{text}"),
        |text| format!("\u{feff}{}", text.trim_end().replace('\n', "\r\n")),
        |text| text.replace('\n', " // größe × 步长 🦀\n"),
        |text| {
            format!(
                "/* naïve — «π»\n   ещё */\n{}",
                text.replace("    ", "\t/* é */ ")
            )
        },
    ];
    for form in forms {
        let (mut rig, _folder) = with_files(&[
            ("main.wgsl", &form(MAIN)),
            ("step.wgsl", &form(&step("7u"))),
        ]);
        assert_eq!(rig.wait_for(1), [Done(out(7))], "for {:?}", form(MAIN));
    }
}

#[test]
fn a_wrong_path_is_one_error_that_names_it() {
    assert_mentions(
        &with_files(&[]).0.only_error(),
        &["shader `main.wgsl` is missing"],
    );
    let (mut rig, _folder) = with_files(&[("main.wgsl", MAIN)]);
    assert_mentions(
        &rig.only_error(),
        &["shader `step.wgsl` is missing", "imported by `main.wgsl`"],
    );
}

#[test]
fn a_named_import_that_never_comes_is_one_error_and_the_job_recovers_if_it_does() {
    let (mut rig, _folder) =
        with_files(&[("main.wgsl", &MAIN.replace("\"step.wgsl\"", "game::steps"))]);
    rig.world().resource_mut::<ComputeSettings>().shader_timeout = Duration::from_millis(20);
    assert_mentions(
        &rig.only_error(),
        &[
            "`game::steps` is missing",
            "#define_import_path",
            "main.wgsl",
        ],
    );

    let library = Shader::from_wgsl(
        format!("\u{feff}#define_import_path game::steps\n{}", step("3u")),
        "steps",
    );
    let _handle = rig.world().resource_mut::<Assets<Shader>>().add(library);
    assert_eq!(rig.wait_for(1), [Done(out(3))]);
}

#[test]
fn an_import_cycle_is_an_error() {
    let back = "#import \"step.wgsl\"::step_size\nfn other() -> u32 { return step_size(); }";
    let forth = format!("#import \"other.wgsl\"::other\n{}", step("other()"));
    let (mut rig, _folder) = with_files(&[
        ("main.wgsl", MAIN),
        ("step.wgsl", &forth),
        ("other.wgsl", back),
    ]);
    assert_mentions(
        &rig.only_error(),
        &[r#"cycle: "step.wgsl" -> "other.wgsl" -> "step.wgsl""#],
    );
}

#[test]
fn an_import_that_is_edited_broken_and_mended_keeps_the_gpu_state() {
    let (mut rig, folder) = with_files(&[("main.wgsl", MAIN), ("step.wgsl", &step("1u"))]);
    assert_eq!(rig.wait_for(1), [Done(out(1))]);

    save(&mut rig, &folder, "step.wgsl", &step("10u"));
    assert_eq!(rig.wait_for(1), [Done(out(11))]);

    save(&mut rig, &folder, "step.wgsl", &step("oops"));
    assert_mentions(&rig.only_error(), &["step.wgsl:2", "return oops;"]);

    save(&mut rig, &folder, "step.wgsl", &step("100u"));
    assert_eq!(rig.wait_for(1), [Done(out(111))]);
}

#[test]
fn an_edit_made_while_the_shader_is_broken_is_sent_once_it_is_mended() {
    let (mut rig, folder) = with_files(&[("main.wgsl", MAIN), ("step.wgsl", &step("oops"))]);
    rig.only_error();
    let job = rig.spawn((FromFile { out: 0, total: 50 }, ComputeMode::Manual));
    rig.request(job);
    rig.only_error();

    save(&mut rig, &folder, "step.wgsl", &step("1u"));
    assert_eq!(rig.wait_for(1), [Done(out(1))]);
    rig.request(job);
    assert_eq!(rig.frames(2), [Done(FromFile { out: 51, total: 50 })]);
}

#[test]
fn embedded_assets_and_handles_are_sources() {
    const HANDLE: Handle<Shader> = uuid_handle!("6a0d7c1e-52b5-4c0b-9d43-0f6f1d1b7e21");
    #[derive(Component, AsComputeBindGroup, Debug, PartialEq)]
    struct Source<const EMBEDDED: bool>(#[storage(0, staging)] u32);
    impl<const EMBEDDED: bool> Compute for Source<EMBEDDED> {
        fn compute_shader() -> ShaderRef {
            if EMBEDDED {
                "embedded://api/double.wgsl".into()
            } else {
                HANDLE.into()
            }
        }
    }

    let mut test = crate::support::start_with(default(), |app| {
        embedded_asset!(app, "api", "double.wgsl");
        let tripling = Shader::from_wgsl(include_str!("double.wgsl").replace("2u", "3u"), "triple");
        app.world_mut()
            .resource_mut::<Assets<Shader>>()
            .insert(&HANDLE, tripling)
            .unwrap();
    })
    .unwrap();
    assert_eq!(test.run(Source::<true>(5)), Ok(Source(10)));
    assert_eq!(test.run(Source::<false>(5)), Ok(Source(15)));
}

#[test]
fn defs_overrides_and_bevy_s_libraries_work() {
    #[derive(Component, AsComputeBindGroup, Debug, PartialEq)]
    struct Configured(#[storage(0, staging)] Vec<f32>);
    impl Compute for Configured {
        fn compute_shader() -> ShaderRef {
            wgsl!(
                "#import bevy_render::maths::PI
                 override scale: f32 = 2.0;
                 @group(0) @binding(0) var<storage, read_write> out: array<f32>;
                 @compute @workgroup_size(#{WIDTH})
                 fn main(@builtin(global_invocation_id) id: vec3u, @builtin(local_invocation_index) lane: u32) {
                 #ifdef TURN
                     out[id.x] = PI * scale * f32(lane);
                 #endif
                 }"
            )
        }

        fn shader_defs() -> Vec<ShaderDefVal> {
            vec!["TURN".into(), ShaderDefVal::UInt("WIDTH".into(), 2)]
        }
    }
    assert_eq!(check_shader::<Configured>(), Ok(()));
    let job = crate::support::start().run(Configured(vec![9.0; 3]));
    assert_eq!(job, Ok(Configured(vec![0.0, std::f32::consts::TAU, 0.0])));
}

#[test]
fn an_overridden_workgroup_size_is_a_clear_error() {
    #[derive(Component, AsComputeBindGroup)]
    struct Overridden(#[storage(0)] Vec<u32>);
    shader!(
        Overridden,
        "override width: u32 = 8; @compute @workgroup_size(width) fn main() {}"
    );
    assert_mentions(
        &check_shader::<Overridden>().unwrap_err().to_string(),
        &["use a `const` or a shader def"],
    );
}

#[test]
fn one_of_several_entry_points_must_be_named() {
    #[derive(Component, AsComputeBindGroup, Debug, PartialEq)]
    struct Entry<const CHOICE: usize>(#[storage(0, staging)] u32);
    impl<const CHOICE: usize> Compute for Entry<CHOICE> {
        fn compute_shader() -> ShaderRef {
            wgsl!(
                "@group(0) @binding(0) var<storage, read_write> out: u32;
                 @group(0) @binding(1) var<uniform> only_for_one: u32;
                 @compute @workgroup_size(1) fn one() { out = only_for_one; }
                 @compute @workgroup_size(1) fn two() { out = 2u; }"
            )
        }

        fn entry_point() -> Option<&'static str> {
            [None, Some("two"), Some("three")][CHOICE]
        }
    }
    let mut test = crate::support::start();
    assert_mentions(
        &test.run(Entry::<0>(0)).unwrap_err().to_string(),
        &["`one`, `two`", "Compute::entry_point"],
    );
    assert_eq!(test.run(Entry::<1>(0)), Ok(Entry(2)));
    assert_mentions(
        &test.run(Entry::<2>(0)).unwrap_err().to_string(),
        &["no entry point `three`", "`one`, `two`"],
    );
}

#[test]
fn an_error_quotes_the_line_as_it_was_written() {
    let line = "    total += step_size() + oops; // Größe";
    let main = MAIN
        .lines()
        .map(|own| if own.contains("+=") { line } else { own })
        .collect::<Vec<_>>()
        .join("\r\n");
    let number = 1 + main.lines().position(|own| own == line).unwrap();
    let error = with_files(&[("main.wgsl", &main), ("step.wgsl", &step("1u"))])
        .0
        .only_error();
    assert_mentions(
        &error,
        &[
            &format!("main.wgsl:{number}:"),
            &format!("{number} │ {line}\n"),
            "`oops`",
        ],
    );
    assert!(!error.contains('^'), "{error}");

    let error = with_files(&[("main.wgsl", MAIN), ("step.wgsl", &step("oops"))])
        .0
        .only_error();
    assert_mentions(&error, &["2 │     return oops;\n  │            ^^^^"]);
}

#[test]
fn a_shader_that_is_removed_and_inserted_within_a_frame_is_a_reload() {
    let times = |factor: u32| {
        Shader::from_wgsl(
            include_str!("double.wgsl").replace("2u", &format!("{factor}u")),
            "own",
        )
    };
    let mut bench = crate::support::Bench::with(default(), |app| {
        _ = app.add_plugins(ComputePlugin::<DynamicJob>::default())
    });
    let shader = bench.world().add_asset(times(2));
    let job = bench
        .world()
        .spawn(DynamicJob::new(shader.clone()).with("value", 1_u32))
        .id();
    bench.until(job, |job: &DynamicJob| job.get("value") == Ok(&2_u32));

    let mut shaders = bench.world().resource_mut::<Assets<Shader>>();
    shaders.remove(&shader);
    shaders.insert(&shader, times(5)).unwrap();
    bench.until(job, |job: &DynamicJob| job.get("value") == Ok(&10_u32));
}
