//! Blurs an image and prints a histogram of its brightness, with no window.
//!
//! Usage: `filter IN.png OUT.png`

use std::process::ExitCode;

use bevy::{
    asset::RenderAssetUsages,
    prelude::*,
    render::render_resource::{TextureDimension, TextureFormat},
    shader::ShaderRef,
};
use bevy_compute::prelude::*;

const BINS: usize = 16;

#[derive(Component, AsComputeBindGroup)]
struct Filter {
    /// The blur's standard deviation, in pixels.
    #[uniform(0)]
    sigma: f32,
    #[texture(1, dispatch)]
    input: Handle<Image>,
    /// Blurred along its rows only. One pass writes it and the next reads it, so it is bound twice.
    #[storage_texture(2)]
    rows_out: Handle<Image>,
    #[texture(3)]
    rows_in: Handle<Image>,
    #[storage_texture(4, staging)]
    output: Handle<Image>,
    #[storage(5, staging, clear)]
    histogram: [u32; BINS],
}

impl Compute for Filter {
    fn compute_shader() -> ShaderRef {
        "shaders/filter.wgsl".into()
    }

    fn passes(&self, passes: &mut Passes) {
        passes.run("blur_rows");
        passes.run("blur_columns");
        passes.run("count_brightness");
    }
}

fn main() -> ExitCode {
    let [input, output] = &std::env::args().skip(1).collect::<Vec<_>>()[..] else {
        eprintln!("usage: filter IN.png OUT.png");
        return ExitCode::from(2);
    };
    match filter(input, output) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("filter: {error}");
            ExitCode::FAILURE
        }
    }
}

fn filter(input: &str, output: &str) -> Result<(), Box<dyn std::error::Error>> {
    let image = load_png(input).map_err(|error| format!("cannot read `{input}`: {error}"))?;
    let size = image.texture_descriptor.size;
    let blank = |format| {
        Image::new_uninit(
            size,
            TextureDimension::D2,
            format,
            RenderAssetUsages::MAIN_WORLD,
        )
    };

    let mut gpu = ComputeTest::new()?;
    let world = gpu.app.world_mut();
    let rows = world.add_asset(blank(TextureFormat::Rgba16Float));
    let job = Filter {
        sigma: 4.0,
        input: world.add_asset(image),
        rows_out: rows.clone(),
        rows_in: rows,
        output: world.add_asset(blank(TextureFormat::Rgba8UnormSrgb)),
        histogram: [0; BINS],
    };
    let job = gpu.run(job)?;
    save_png(
        gpu.app
            .world()
            .resource::<Assets<Image>>()
            .get(&job.output)
            .ok_or("the result is gone")?,
        output,
    )?;

    let fullest = job.histogram.into_iter().max().unwrap_or(0).max(1);
    for (bin, count) in job.histogram.into_iter().enumerate() {
        let bar = "#".repeat((50 * u64::from(count)).div_ceil(fullest.into()) as usize);
        println!(
            "{:3}..={:3} {count:9} {bar}",
            bin * 256 / BINS,
            (bin + 1) * 256 / BINS - 1
        );
    }
    println!(
        "blurred {}x{} pixels into {output}",
        size.width, size.height
    );
    Ok(())
}

/// The file can be anywhere, so it does not go through the asset server. Bevy would keep a 16-bit
/// PNG in a format that is not sRGB, so every kind is made 8-bit RGBA first.
fn load_png(path: &str) -> Result<Image, Box<dyn std::error::Error>> {
    let decoded = image::load_from_memory(&std::fs::read(path)?)?;
    Ok(Image::from_dynamic(
        decoded.into_rgba8().into(),
        true,
        RenderAssetUsages::MAIN_WORLD,
    ))
}
