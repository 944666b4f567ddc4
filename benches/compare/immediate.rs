//! The rows whose results come within the call: read now, and surfaces.
//!
//! Stock Bevy draws for a load with one whole `App::update` and a blocking read of a camera's target.

use bevy::{
    camera::RenderTarget,
    prelude::*,
    render::{
        RenderApp,
        render_asset::RenderAssets,
        renderer::{RenderDevice, RenderQueue},
        texture::GpuImage,
    },
};
use bevy_compute::prelude::*;
use wgpu::{BufferUsages, TextureFormat, TextureUsages};

use crate::{
    app, floor,
    ours::Ours,
    workload::{self, Workload},
};

pub fn run_now(work: &Workload, pipelined: bool) -> f64 {
    let mut app = app::start(pipelined, |app| {
        _ = app.add_plugins(ComputePlugin::<Ours>::default())
    });
    app.update();
    let mut job = Ours {
        input: work.inputs().flatten().collect(),
        output: Vec::new(),
    };
    let mut call = 0;
    let timed = app.world_mut().with_gpu(|gpu| {
        Ok(workload::time(|| {
            call += 1;
            workload::stamp(&mut job.input, call);
            gpu.run_now(&mut job).unwrap();
            assert_eq!(workload::delay(&job.output, call), Some(0));
        }))
    });
    workload::verify(&job.input, &job.output);
    timed.unwrap()
}

/// A picture of one colour, which changes each time, is drawn and then loaded.
pub struct Picture {
    pub name: &'static str,
    pub size: UVec2,
    content: Content,
}

/// Sprites lie side by side.
#[derive(Clone, Copy, PartialEq)]
pub enum Content {
    Clear,
    /// They are made for each picture, as in immediate mode.
    NewSprites(u32),
    /// They stay in the world, and are given the new colour.
    KeptSprites(u32),
}

impl Picture {
    pub const fn new(name: &'static str, width: u32, height: u32, content: Content) -> Self {
        Self {
            name,
            size: UVec2::new(width, height),
            content,
        }
    }

    fn strips(
        &self,
        count: u32,
        color: Color,
    ) -> impl Iterator<Item = (Sprite, Transform)> + use<> {
        let size = self.size.as_vec2();
        let strip = Vec2::new(size.x / count as f32, size.y);
        (0..count).map(move |i| {
            (
                Sprite::from_color(color, strip),
                Transform::from_xyz((i as f32 + 0.5) * strip.x - size.x / 2.0, 0.0, 0.0),
            )
        })
    }
}

fn recolor(In(color): In<Color>, mut sprites: Query<&mut Sprite>) {
    sprites
        .iter_mut()
        .for_each(|mut sprite| sprite.color = color);
}

/// Times `draw_and_load`, which is given a grey and a check for the pixels that it loads. Each call's
/// corners are checked, and all of the last one's pixels.
fn time_greys(mut draw_and_load: impl FnMut(Color, &dyn Fn(&[u32]))) -> f64 {
    let mut level = 0_u8;
    let mut call = |step: fn(usize) -> usize| {
        level = level.wrapping_add(37);
        // Grey is the same in either order of channels.
        let is_right = |pixel: &u32| {
            pixel
                .to_be_bytes()
                .iter()
                .zip([255, level, level, level])
                .all(|(a, b)| a.abs_diff(b) <= 1)
        };
        draw_and_load(Color::srgb_u8(level, level, level), &|pixels| {
            assert!(
                pixels.iter().step_by(step(pixels.len())).all(is_right) && !pixels.is_empty(),
                "a picture is wrong"
            );
        });
    };
    let ms = workload::time(|| call(|len| len - 1));
    call(|_| 1);
    ms
}

fn add_sprites(app: &mut App) {
    app.add_plugins((
        bevy::sprite::SpritePlugin,
        bevy::sprite_render::SpriteRenderPlugin,
        bevy::text::TextPlugin,
    ));
}

pub fn ours(picture: &Picture, pipelined: bool) -> f64 {
    let mut app = app::start(pipelined, |app| add_sprites(app.add_plugins(SurfacePlugin)));
    let surface = app
        .world_mut()
        .spawn(Surface::new(picture.size.x, picture.size.y))
        .id();
    app.update();
    let world = app.world_mut();
    if let Content::KeptSprites(count) = picture.content {
        world.spawn_batch(picture.strips(count, Color::BLACK));
    }
    world.surface(surface).unwrap().begin_draw().unwrap();
    time_greys(|color, check| {
        if let Content::KeptSprites(_) = picture.content {
            world.run_system_cached_with(recolor, color).unwrap();
        }
        let mut canvas = world.surface(surface).unwrap();
        let drawn = match picture.content {
            Content::Clear => canvas.clear(color),
            Content::NewSprites(count) => picture
                .strips(count, color)
                .try_for_each(|sprite| canvas.draw(sprite)),
            Content::KeptSprites(_) => canvas.draw_world(default()),
        };
        check(drawn.and(canvas.load_pixels()).unwrap());
    })
}

/// It leaves out the sprite plugins if it has no sprites.
pub fn stock(picture: &Picture) -> f64 {
    let mut app = app::start(false, |app| {
        if picture.content != Content::Clear {
            add_sprites(app);
        }
    });
    let world = app.world_mut();
    let mut target = Image::new_target_texture(
        picture.size.x,
        picture.size.y,
        TextureFormat::Rgba8UnormSrgb,
        None,
    );
    target.texture_descriptor.usage |= TextureUsages::COPY_SRC;
    let target = world.add_asset(target);
    let camera = world
        .spawn((Camera2d, RenderTarget::from(target.clone()), Msaa::Off))
        .id();
    let mut sprites = Vec::new();
    if let Content::NewSprites(count) | Content::KeptSprites(count) = picture.content {
        sprites.extend(world.spawn_batch(picture.strips(count, Color::BLACK)));
    }
    let mut reader = Reader::new(world, picture.size);
    for _ in 0..200 {
        app.update();
        std::thread::sleep(std::time::Duration::from_millis(1));
    }

    time_greys(|color, check| {
        let world = app.world_mut();
        match picture.content {
            Content::Clear => world.get_mut::<Camera>(camera).unwrap().clear_color = color.into(),
            Content::NewSprites(count) => {
                sprites
                    .drain(..)
                    .for_each(|sprite| _ = world.despawn(sprite));
                sprites.extend(world.spawn_batch(picture.strips(count, color)));
            }
            Content::KeptSprites(_) => world.run_system_cached_with(recolor, color).unwrap(),
        }
        app.update();
        let image = app
            .sub_app(RenderApp)
            .world()
            .resource::<RenderAssets<GpuImage>>()
            .get(&target)
            .unwrap();
        check(reader.read(&image.texture, |_| {}));
    })
}

pub fn floor(size: UVec2) -> f64 {
    let app = app::start(false, |_| {});
    let mut reader = Reader::new(app.world(), size);
    let mut descriptor = Image::new_target_texture(size.x, size.y, TextureFormat::Rgba8Unorm, None)
        .texture_descriptor;
    descriptor.usage = TextureUsages::RENDER_ATTACHMENT | TextureUsages::COPY_SRC;
    let texture = reader.device.create_texture(&descriptor);
    let view = texture.create_view(&default());
    time_greys(|color, check| {
        let ops = wgpu::Operations {
            load: wgpu::LoadOp::Clear(color.to_srgba().into()),
            store: wgpu::StoreOp::Store,
        };
        let attachment = wgpu::RenderPassColorAttachment {
            view: &view,
            depth_slice: None,
            resolve_target: None,
            ops,
        };
        check(reader.read(&texture, |encoder| {
            encoder.begin_render_pass(&wgpu::RenderPassDescriptor {
                color_attachments: &[Some(attachment)],
                ..default()
            });
        }));
    })
}

/// A blocking read of a texture whose rows need no padding.
struct Reader {
    device: wgpu::Device,
    queue: RenderQueue,
    buffer: wgpu::Buffer,
    pixels: Vec<u32>,
}

impl Reader {
    fn new(world: &World, size: UVec2) -> Self {
        let device = world.resource::<RenderDevice>().wgpu_device().clone();
        let pixels = vec![0; size.element_product() as usize];
        let buffer = device.create_buffer(&wgpu::BufferDescriptor {
            label: None,
            size: 4 * pixels.len() as u64,
            usage: BufferUsages::MAP_READ | BufferUsages::COPY_DST,
            mapped_at_creation: false,
        });
        Self {
            device,
            queue: world.resource::<RenderQueue>().clone(),
            buffer,
            pixels,
        }
    }

    /// `before` records what goes in the same submit.
    fn read(
        &mut self,
        texture: &wgpu::Texture,
        before: impl FnOnce(&mut wgpu::CommandEncoder),
    ) -> &[u32] {
        let mut encoder = self.device.create_command_encoder(&default());
        before(&mut encoder);
        let layout = wgpu::TexelCopyBufferLayout {
            bytes_per_row: Some(4 * texture.width()),
            ..default()
        };
        encoder.copy_texture_to_buffer(
            texture.as_image_copy(),
            wgpu::TexelCopyBufferInfo {
                buffer: &self.buffer,
                layout,
            },
            texture.size(),
        );
        self.queue.submit([encoder.finish()]);
        floor::download(&self.device, &self.buffer, &mut self.pixels);
        &self.pixels
    }
}
