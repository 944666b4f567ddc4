//! Surfaces: a picture of one colour, which changes each time, is drawn and then loaded.
//!
//! Stock Bevy draws for a load with one whole `App::update` and a blocking read of a camera's target.

use bevy::{
    camera::RenderTarget,
    prelude::*,
    render::{RenderApp, render_asset::RenderAssets, texture::GpuImage},
};
use bevy_compute::prelude::*;
use wgpu::{TextureFormat, TextureUsages};

use crate::{
    app,
    bare::{self, Bare},
    meter::{Figures, Meter},
};

#[derive(Clone, Copy)]
pub struct Picture {
    pub size: UVec2,
    pub content: Content,
    pub surfaces: usize,
    /// How many of them are loaded. If that is not all, they are shown at the end of a frame first.
    pub loads: usize,
}

/// The counts are of columns and rows.
#[derive(Clone, Copy, PartialEq)]
pub enum Content {
    Clear,
    /// They are made for each picture, as in immediate mode.
    NewSprites(u32, u32),
    /// They stay in the world, and are given the new colour.
    KeptSprites(u32, u32),
    /// Stock Bevy has kept sprites for these.
    Rects(u32, u32),
}

impl Picture {
    pub const fn new(width: u32, height: u32, content: Content) -> Self {
        Self {
            size: UVec2::new(width, height),
            content,
            surfaces: 1,
            loads: 1,
        }
    }

    fn tiles(&self) -> impl Iterator<Item = Rect> + use<> {
        let grid = match self.content {
            Content::Clear => UVec2::ZERO,
            Content::NewSprites(x, y) | Content::KeptSprites(x, y) | Content::Rects(x, y) => {
                UVec2::new(x, y)
            }
        };
        let tile = self.size.as_vec2() / grid.as_vec2();
        (0..grid.element_product()).map(move |i| {
            let min = UVec2::new(i % grid.x, i / grid.x).as_vec2() * tile;
            Rect {
                min,
                max: min + tile,
            }
        })
    }

    fn sprites(&self, color: Color) -> impl Iterator<Item = (Sprite, Transform)> + use<> {
        let middle = self.size.as_vec2() / 2.0;
        self.tiles().map(move |tile| {
            (
                Sprite::from_color(color, tile.size()),
                Transform::from_translation((tile.center() - middle).extend(0.0)),
            )
        })
    }

    /// An app has the sprite plugins only if it needs them.
    fn add_plugins(&self, app: &mut App) {
        if self.content != Content::Clear {
            app.add_plugins((
                bevy::sprite::SpritePlugin,
                bevy::sprite_render::SpriteRenderPlugin,
                bevy::text::TextPlugin,
            ));
        }
    }
}

fn recolor(In(color): In<Color>, mut sprites: Query<&mut Sprite>) {
    sprites
        .iter_mut()
        .for_each(|mut sprite| sprite.color = color);
}

/// Times `draw_and_load`, which is given a grey and a check for the pixels that it loads. Each call's
/// corners are checked, and all of the last one's pixels.
fn time_greys(meter: &Meter, mut draw_and_load: impl FnMut(Color, &dyn Fn(&[u32]))) -> Figures {
    let mut level = fastrand::u8(..);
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
    let figures = meter.time(|| call(|len| len - 1));
    call(|_| 1);
    figures
}

pub fn ours(picture: Picture, pipelined: bool) -> Figures {
    let (mut app, meter) = app::start(pipelined, |app| {
        picture.add_plugins(app.add_plugins(SurfacePlugin))
    });
    let surfaces = (0..picture.surfaces).map(|_| Surface::new(picture.size.x, picture.size.y));
    let surfaces: Vec<_> = app.world_mut().spawn_batch(surfaces).collect();
    app.update();
    if let Content::KeptSprites(..) = picture.content {
        app.world_mut().spawn_batch(picture.sprites(Color::BLACK));
    }
    for &surface in &surfaces {
        app.world_mut()
            .surface(surface)
            .unwrap()
            .begin_draw()
            .unwrap();
    }
    let are_shown = picture.loads < picture.surfaces;
    time_greys(&meter, |color, check| {
        let world = app.world_mut();
        if let Content::KeptSprites(..) = picture.content {
            world.run_system_cached_with(recolor, color).unwrap();
        }
        for &surface in &surfaces {
            let mut canvas = world.surface(surface).unwrap();
            let drawn = match picture.content {
                Content::Clear => canvas.clear(color),
                Content::NewSprites(..) => picture
                    .sprites(color)
                    .try_for_each(|sprite| canvas.draw(sprite)),
                Content::KeptSprites(..) => canvas.draw_world(default()),
                Content::Rects(..) => picture
                    .tiles()
                    .try_for_each(|tile| canvas.rect(tile, color)),
            };
            drawn.unwrap();
            if are_shown {
                canvas
                    .end_draw()
                    .and_then(|()| canvas.begin_draw())
                    .unwrap();
            }
        }
        if are_shown {
            app.update();
        }
        for &surface in &surfaces[..picture.loads] {
            check(
                app.world_mut()
                    .surface(surface)
                    .unwrap()
                    .load_pixels()
                    .unwrap(),
            );
        }
    })
}

pub fn stock(picture: Picture) -> Figures {
    let (mut app, meter) = app::start(false, |app| picture.add_plugins(app));
    let world = app.world_mut();
    let targets: Vec<_> = (0..picture.surfaces)
        .map(|_| {
            let mut target = Image::new_target_texture(
                picture.size.x,
                picture.size.y,
                TextureFormat::Rgba8UnormSrgb,
                None,
            );
            target.texture_descriptor.usage |= TextureUsages::COPY_SRC;
            let target = world.add_asset(target);
            (
                world
                    .spawn((Camera2d, RenderTarget::from(target.clone()), Msaa::Off))
                    .id(),
                target,
            )
        })
        .collect();
    let mut sprites: Vec<_> = world.spawn_batch(picture.sprites(Color::BLACK)).collect();
    let mut reader = Reader::new(Bare::of(world), picture.size);
    // Until Bevy's shaders have loaded.
    let start = std::time::Instant::now();
    let mut frames = 0;
    app::frames_until(&mut app, |_| {
        frames += 1;
        frames > 5 && start.elapsed().as_millis() > 500
    });
    time_greys(&meter, |color, check| {
        let world = app.world_mut();
        match picture.content {
            Content::Clear => {
                targets.iter().for_each(|&(camera, _)| {
                    world.get_mut::<Camera>(camera).unwrap().clear_color = color.into()
                });
            }
            Content::NewSprites(..) => {
                sprites
                    .drain(..)
                    .for_each(|sprite| _ = world.despawn(sprite));
                sprites.extend(world.spawn_batch(picture.sprites(color)));
            }
            Content::KeptSprites(..) | Content::Rects(..) => {
                world.run_system_cached_with(recolor, color).unwrap()
            }
        }
        app.update();
        let images = app
            .sub_app(RenderApp)
            .world()
            .resource::<RenderAssets<GpuImage>>();
        for (_, target) in &targets[..picture.loads] {
            check(reader.read(&images.get(target).unwrap().texture, |_| {}));
        }
    })
}

/// Whatever the content, the floor only clears.
pub fn floor(picture: Picture) -> Figures {
    let (gpu, meter) = Bare::open();
    let mut descriptor = Image::new_target_texture(
        picture.size.x,
        picture.size.y,
        TextureFormat::Rgba8Unorm,
        None,
    )
    .texture_descriptor;
    descriptor.usage = TextureUsages::RENDER_ATTACHMENT | TextureUsages::COPY_SRC;
    let views: Vec<_> = (0..picture.surfaces)
        .map(|_| {
            gpu.device
                .create_texture(&descriptor)
                .create_view(&default())
        })
        .collect();
    let mut reader = Reader::new(gpu, picture.size);
    time_greys(&meter, |color, check| {
        let ops = wgpu::Operations {
            load: wgpu::LoadOp::Clear(color.to_srgba().into()),
            store: wgpu::StoreOp::Store,
        };
        let mut uncleared = views.iter();
        for loaded in &views[..picture.loads] {
            check(reader.read(loaded.texture(), |encoder| {
                for view in &mut uncleared {
                    let attachment = wgpu::RenderPassColorAttachment {
                        view,
                        depth_slice: None,
                        resolve_target: None,
                        ops,
                    };
                    encoder.begin_render_pass(&wgpu::RenderPassDescriptor {
                        color_attachments: &[Some(attachment)],
                        ..default()
                    });
                }
            }));
        }
    })
}

/// A blocking read of a texture.
struct Reader {
    gpu: Bare,
    buffer: wgpu::Buffer,
    pixels: Vec<u32>,
}

impl Reader {
    fn new(gpu: Bare, size: UVec2) -> Self {
        let pixels = vec![0; size.element_product() as usize];
        Self {
            buffer: gpu.download_buffer(4 * pixels.len() as u64),
            gpu,
            pixels,
        }
    }

    /// `before` records what goes in the same submit.
    fn read(
        &mut self,
        texture: &wgpu::Texture,
        before: impl FnOnce(&mut wgpu::CommandEncoder),
    ) -> &[u32] {
        self.gpu.submit(|encoder| {
            before(encoder);
            bare::copy_texels(encoder, texture, &self.buffer);
        });
        self.gpu
            .download(&self.buffer, &mut self.pixels, |pixel: u32| pixel);
        &self.pixels
    }
}
