//! Work that is not an array in and an array out. Stock Bevy and the floor share its wgpu code.

pub mod appends;
pub mod patches;
pub mod simulation;
pub mod texture;

use std::sync::Arc;

use bevy::{
    asset::RenderAssetUsages,
    diagnostic::FrameCount,
    prelude::*,
    render::{
        RenderApp,
        gpu_readback::{Readback, ReadbackComplete},
        render_asset::RenderAssets,
        renderer::{RenderGraph, RenderGraphSystems},
        storage::{GpuShaderBuffer, ShaderBuffer},
        texture::GpuImage,
    },
};
use wgpu::BindingResource;

use crate::{
    app,
    arrays::stock::LAG,
    bare::{self, Bare},
    meter::{Figures, Meter},
};

pub enum Output {
    /// Only the floor knows beforehand how many of the words are used.
    Words {
        capacity: usize,
        used: usize,
    },
    Texels,
}

/// Records a frame's work, given its number.
pub type Recorder = Box<dyn FnMut(u32, &mut wgpu::CommandEncoder) + Send + Sync>;

pub trait Chore: Send + Sync + 'static {
    fn output(&self) -> Output;
    fn by_hand(self: Arc<Self>, gpu: Bare, output: BindingResource) -> Recorder;
    /// Checks a result, or a few of its words, and returns the frame that it is from.
    fn check(&self, words: &[u32], whole: bool) -> u32;
}

/// Times an app. `check` is as [`Chore::check`], and gives `None` before the first result.
pub fn measure(
    mut app: App,
    meter: Meter,
    lag: u32,
    check: impl Fn(&World, bool) -> Option<u32>,
) -> Figures {
    let delay =
        |world: &World, whole| Some(world.resource::<FrameCount>().0 - 1 - check(world, whole)?);
    app::frames_until(&mut app, |world| {
        delay(world, false).is_some_and(|delay| delay <= 1 + lag)
    });
    let figures = meter.time(|| {
        app.update();
        assert!(
            delay(app.world(), false).unwrap() <= 1 + lag,
            "a result is late"
        );
    });
    app.update();
    Figures {
        delay: delay(app.world(), true).unwrap(),
        ..figures
    }
}

/// The two latest that `Readback` has brought. It comes at the end of a frame, so only the older
/// was there for the frame's systems.
#[derive(Resource, Default)]
pub struct Received([Vec<u8>; 2]);

impl Received {
    pub fn add(&mut self, mut read: On<ReadbackComplete>) {
        self.0.swap(0, 1);
        self.0[1] = std::mem::take(&mut read.data);
    }

    pub fn measure(app: App, meter: Meter, chore: &impl Chore) -> Figures {
        measure(app, meter, LAG, |world, whole| {
            let bytes = &world.resource::<Self>().0[0];
            bytes
                .iter()
                .any(|&byte| byte != 0)
                .then(|| chore.check(bytemuck::cast_slice(bytes), whole))
        })
    }
}

pub fn stock(chore: impl Chore, pipelined: bool) -> Figures {
    let chore = Arc::new(chore);
    let (app, meter) = app::start(pipelined, |app| {
        let readback = match chore.output() {
            Output::Words { capacity, .. } => Readback::buffer(app.world_mut().add_asset(
                ShaderBuffer::with_size(4 * capacity, RenderAssetUsages::RENDER_WORLD),
            )),
            Output::Texels => Readback::texture(app.world_mut().add_asset(texture::image())),
        };
        app.world_mut().spawn(readback.clone());
        app.init_resource::<Received>().add_observer(
            |read: On<ReadbackComplete>, mut received: ResMut<Received>| received.add(read),
        );
        let (chore, mut recorder, mut frame) = (chore.clone(), None, 0);
        let render = move |world: &World| {
            let gpu = Bare::of(world);
            let record = recorder.get_or_insert_with(|| {
                chore
                    .clone()
                    .by_hand(gpu.clone(), prepared(&readback, world))
            });
            gpu.submit(|encoder| record(frame, encoder));
            frame += 1;
        };
        app.sub_app_mut(RenderApp)
            .add_systems(RenderGraph, render.in_set(RenderGraphSystems::Render));
    });
    Received::measure(app, meter, &*chore)
}

fn prepared<'w>(readback: &Readback, world: &'w World) -> BindingResource<'w> {
    match readback {
        Readback::Texture(image) => BindingResource::TextureView(
            &world
                .resource::<RenderAssets<GpuImage>>()
                .get(image)
                .unwrap()
                .texture_view,
        ),
        Readback::Buffer { buffer, .. } => world
            .resource::<RenderAssets<GpuShaderBuffer>>()
            .get(buffer)
            .unwrap()
            .buffer
            .as_entire_binding(),
    }
}

pub fn floor(chore: impl Chore) -> Figures {
    let (chore, (gpu, meter)) = (Arc::new(chore), Bare::open());
    let by_hand = |output| chore.clone().by_hand(gpu.clone(), output);
    let (buffer, texture, view);
    let (mut record, used, copy): (_, _, Box<dyn Fn(&mut wgpu::CommandEncoder, &wgpu::Buffer)>) =
        match chore.output() {
            Output::Words { capacity, used } => {
                buffer = gpu.storage(4 * capacity as u64);
                let record = by_hand(buffer.as_entire_binding());
                (
                    record,
                    used,
                    Box::new(|encoder, to| {
                        encoder.copy_buffer_to_buffer(&buffer, 0, to, 0, to.size())
                    }),
                )
            }
            Output::Texels => {
                texture = gpu
                    .device
                    .create_texture(&texture::image().texture_descriptor);
                view = texture.create_view(&default());
                let record = by_hand(BindingResource::TextureView(&view));
                (
                    record,
                    texture::TEXELS,
                    Box::new(|encoder, to| bare::copy_texels(encoder, &texture, to)),
                )
            }
        };
    let (download, mut words, mut frame) = (gpu.download_buffer(4 * used as u64), vec![0; used], 0);
    let figures = meter.time(|| {
        frame += 1;
        gpu.submit(|encoder| {
            record(frame, encoder);
            copy(encoder, &download);
        });
        gpu.download(&download, &mut words, |word: u32| word);
        assert_eq!(chore.check(&words, false), frame);
    });
    chore.check(&words, true);
    figures
}
