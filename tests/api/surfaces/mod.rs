//! Immediate-mode surfaces.

mod batching;
mod drawing;
mod entities;
mod errors;
mod model;
mod pixels;

use std::sync::mpsc;

use bevy::{core_pipeline::CorePipelinePlugin, prelude::*};
use bevy_compute::{ComputeWorld, TestOptions, prelude::*};

use crate::support::{Bench, shader, with_and_without_pipelining};

const RED: u32 = 0xFFFF_0000;
const GREEN: u32 = 0xFF00_FF00;
const BLUE: u32 = 0xFF00_00FF;
const WHITE: u32 = 0xFFFF_FFFF;

/// Inverts each pixel's colour, and moves it one to the left.
#[derive(Component, AsComputeBindGroup)]
struct Invert(
    #[texture(0)] Handle<Image>,
    #[storage_texture(1, dispatch)] Handle<Image>,
);

shader!(
    Invert,
    "@group(0) @binding(0) var input: texture_2d<f32>;
     @group(0) @binding(1) var output: texture_storage_2d<rgba8unorm, write>;
     @compute @workgroup_size(8, 8)
     fn main(@builtin(global_invocation_id) id: vec3u) {
         let color = textureLoad(input, vec2((id.x + 1u) % textureDimensions(input).x, id.y), 0);
         textureStore(output, id.xy, vec4(1.0 - color.rgb, color.a));
     }"
);

/// What the next frame does in `Update`.
#[derive(Resource, Default)]
struct Script(Option<Box<dyn FnOnce(&mut World) + Send + Sync>>);

/// An app with surfaces and sprites, in which no frame has run.
#[derive(Deref, DerefMut)]
struct Studio(Bench);

impl Studio {
    fn new(setup: impl FnOnce(&mut App)) -> Self {
        // Bevy skips a draw whose pipeline is still compiling, and surfaces must not.
        let options = TestOptions {
            async_pipelines: true,
            ..default()
        };
        Self(Bench::with(options, |app| {
            app.add_plugins((
                CorePipelinePlugin,
                bevy::sprite::SpritePlugin,
                bevy::sprite_render::SpriteRenderPlugin,
                bevy::text::TextPlugin,
                SurfacePlugin,
                ComputePlugin::<Invert>::default(),
            ));
            let play = |world: &mut World| {
                world
                    .resource_mut::<Script>()
                    .0
                    .take()
                    .into_iter()
                    .for_each(|script| script(world))
            };
            setup(app.init_resource::<Script>().add_systems(Update, play));
        }))
    }

    /// Runs a frame, with `script` in an exclusive system.
    fn frame<T: Send + 'static>(
        &mut self,
        script: impl FnOnce(&mut World) -> Result<T> + Send + Sync + 'static,
    ) -> T {
        let (sender, receiver) = mpsc::channel();
        self.world().resource_mut::<Script>().0 =
            Some(Box::new(move |world| sender.send(script(world)).unwrap()));
        self.frames(1);
        receiver.try_recv().unwrap().unwrap()
    }

    fn load(&mut self, surface: Entity) -> Vec<u32> {
        self.frame(move |world| load(world, surface))
    }

    /// Has every kernel that draws compiled, so that no draw waits for a later frame.
    fn warm_up(&mut self) {
        self.frame(|world| {
            let surface = begin(world, 1, 1)?;
            let mut canvas = world.surface(surface)?;
            canvas.clear(argb(RED))?;
            canvas.rect(Rect::new(0.0, 0.0, 1.0, 1.0), argb(RED))?;
            canvas.draw_surface(surface, Vec2::ZERO)?;
            canvas.filter(Invert)?;
            canvas.load_pixels()?;
            Ok(world.despawn(surface))
        });
        self.frames(1);
    }
}

/// How a test puts rectangles on a surface.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Brush {
    Rects,
    Sprites,
}

impl Brush {
    /// Paints the columns `start..end`.
    fn paint(
        self,
        world: &mut World,
        surface: Entity,
        (start, end): (u32, u32),
        color: u32,
    ) -> Result {
        let mut canvas = world.surface(surface)?;
        let size = canvas.size()?.as_vec2();
        let rect = Rect::new(start as f32, 0.0, end as f32, size.y);
        Ok(match self {
            Self::Rects => canvas.rect(rect, argb(color)),
            Self::Sprites => canvas.draw((
                Sprite::from_color(argb(color), rect.size()),
                Transform::from_xyz(rect.center().x - size.x / 2.0, 0.0, 0.0),
            )),
        }?)
    }

    fn fill(self, world: &mut World, surface: Entity, color: u32) -> Result {
        let width = world.surface(surface)?.size()?.x;
        self.paint(world, surface, (0, width), color)
    }
}

/// Runs `test` in a new studio with pipelined rendering off, and then on.
fn in_each_studio(test: impl Fn(Studio)) {
    with_and_without_pipelining(|pipelining| test(Studio::new(pipelining)));
}

fn with_each_brush(test: impl Fn(Studio, Brush)) {
    for brush in [Brush::Rects, Brush::Sprites] {
        in_each_studio(|studio| test(studio, brush));
    }
}

/// Spawns a surface, and begins to draw on it.
fn begin(world: &mut World, width: u32, height: u32) -> Result<Entity> {
    let surface = world.spawn(Surface::new(width, height)).id();
    world.surface(surface)?.begin_draw()?;
    Ok(surface)
}

fn load(world: &mut World, surface: Entity) -> Result<Vec<u32>> {
    Ok(world.surface(surface)?.load_pixels()?.to_vec())
}

/// What the surface's image holds.
fn shown(world: &mut World, surface: Entity) -> Result<Vec<u32>> {
    let image = world.surface(surface)?.image()?;
    let bytes = world
        .with_gpu(|gpu| gpu.read_image_now(&image, default()))?
        .data
        .unwrap_or_default();
    Ok(bytes
        .chunks(4)
        .map(|rgba| u32::from_be_bytes([rgba[3], rgba[0], rgba[1], rgba[2]]))
        .collect())
}

fn stats(world: &World) -> ComputeStats {
    world.resource::<ComputeWorld>().stats()
}

#[track_caller]
fn assert_close(actual: &[u32], expected: &[u32]) {
    let close = |(a, b): (&u32, &u32)| {
        a.to_be_bytes()
            .iter()
            .zip(b.to_be_bytes())
            .all(|(a, b)| a.abs_diff(b) <= 1)
    };
    assert!(
        actual.len() == expected.len() && actual.iter().zip(expected).all(close),
        "{actual:08X?} is not {expected:08X?}"
    );
}
