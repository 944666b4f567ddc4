//! Conway's Life on two textures that take turns, shown on a sprite. It starts from the
//! R-pentomino, which settles at generation 1,103.

mod common;

use bevy::{image::ImageSampler, prelude::*, render::render_resource::*, shader::ShaderRef};
use bevy_compute::prelude::*;

const SIDE: u32 = 640;
const SETTLED: u32 = 1103;

#[derive(Component, AsComputeBindGroup)]
struct Life {
    #[texture(0, dispatch)]
    cells: Handle<Image>,
    #[storage_texture(1)]
    next: Handle<Image>,
    #[storage(2, staging, clear)]
    population: u32,
    steps: u32,
}

impl Compute for Life {
    fn compute_shader() -> ShaderRef {
        "shaders/life.wgsl".into()
    }

    fn passes(&self, passes: &mut Passes) {
        passes.repeat(self.steps, |passes| {
            passes.run("step");
            passes.swap(Self::CELLS, Self::NEXT);
        });
        passes.run("count");
    }
}

fn main() -> std::process::ExitCode {
    common::run("life", |app| {
        app.add_plugins(ComputePlugin::<Life>::default())
            .add_systems(Startup, setup)
            .add_observer(report);
    })
}

fn setup(
    mut commands: Commands,
    mut images: ResMut<Assets<Image>>,
    headless: Option<Res<common::Headless>>,
) -> Result {
    let size = Extent3d {
        width: SIDE,
        height: SIDE,
        depth_or_array_layers: 1,
    };
    let mut image = Image::new_fill(
        size,
        TextureDimension::D2,
        &[0, 0, 0, 255],
        TextureFormat::Rgba8UnormSrgb,
        default(),
    );
    image.sampler = ImageSampler::nearest();
    let next = images.add(image.clone());
    for (x, y) in [(1, 0), (2, 0), (0, 1), (1, 1), (1, 2)] {
        image.set_color_at(SIDE / 2 + x, SIDE / 2 + y, Color::srgb(1.0, 1.0, 1.0))?;
    }
    let cells = images.add(image);

    // Without a window, one run does every generation.
    let (steps, mode) = match headless {
        Some(_) => (SETTLED, ComputeMode::OnChange),
        None => (1, ComputeMode::EveryFrame),
    };
    commands.spawn(Camera2d);
    commands.spawn((
        Sprite::from_image(cells.clone()),
        Life {
            cells,
            next,
            population: 0,
            steps,
        },
        mode,
    ));
    Ok(())
}

fn report(_: On<Computed<Life>>, life: Single<&Life>, mut headless: If<ResMut<common::Headless>>) {
    println!("{}\nlive cells at generation {SETTLED}", life.population);
    headless.done = true;
}
