//! Shows a surface's image in its window, through its camera.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::Relaxed},
};

use bevy::{
    core_pipeline::{
        Core2d, Core2dSystems, Core3d, Core3dSystems,
        blit::{BlitPipeline, BlitPipelineKey},
        tonemapping::tonemapping,
    },
    prelude::*,
    render::{
        RenderApp,
        extract_component::{ExtractComponent, ExtractComponentPlugin},
        render_asset::RenderAssets,
        render_resource::{PipelineCache, SpecializedRenderPipelines},
        renderer::{RenderContext, ViewQuery},
        texture::GpuImage,
        view::ViewTarget,
    },
};

use crate::sharing::OutOfTurn;

#[derive(Component, ExtractComponent, Clone)]
pub(in crate::surface) struct Presenter {
    pub image: Handle<Image>,
    /// Counts the times that the window needed the picture.
    pub wanted: u64,
    /// The latest of them that it got. A window or a pipeline may not be there at the first try.
    shown: Arc<AtomicU64>,
    pub window_size: Option<UVec2>,
}

impl Presenter {
    pub fn new(image: Handle<Image>) -> Self {
        Self {
            image,
            wanted: 0,
            shown: default(),
            window_size: None,
        }
    }
}

pub(super) fn install(app: &mut App) {
    ExtractComponentPlugin::<Presenter>::default().build(app);
    if let Some(render_app) = app.get_sub_app_mut(RenderApp) {
        let in_turn = || not(resource_exists::<OutOfTurn>);
        render_app
            .add_systems(
                Core2d,
                draw_image
                    .in_set(Core2dSystems::PostProcess)
                    .after(tonemapping)
                    .run_if(in_turn()),
            )
            .add_systems(
                Core3d,
                draw_image
                    .in_set(Core3dSystems::PostProcess)
                    .after(tonemapping)
                    .run_if(in_turn()),
            );
    }
}

pub(in crate::surface) fn activate(mut cameras: Query<(&mut Camera, &Presenter)>) {
    for (mut camera, _) in cameras
        .iter_mut()
        .filter(|(_, presenter)| presenter.shown.load(Relaxed) < presenter.wanted)
    {
        (camera.is_active, camera.output_mode) = (true, super::WRITE);
    }
}

/// Draws the image over black in the camera's own texture, from which Bevy writes the window.
/// It has been through the camera's effects already, so it goes in after them.
fn draw_image(
    view: ViewQuery<(&Presenter, &ViewTarget)>,
    images: Res<RenderAssets<GpuImage>>,
    (blit, cache): (Res<BlitPipeline>, Res<PipelineCache>),
    mut pipelines: ResMut<SpecializedRenderPipelines<BlitPipeline>>,
    mut context: RenderContext,
) {
    let (presenter, target) = view.into_inner();
    let key = BlitPipelineKey {
        target_format: target.main_texture_format(),
        blend_state: Some(wgpu::BlendState::ALPHA_BLENDING),
        samples: 1,
        source_space: None,
    };
    let pipeline = cache.get_render_pipeline(pipelines.specialize(&cache, &blit, key));
    let Some((pipeline, image)) = pipeline.zip(images.get(&presenter.image)) else {
        return;
    };
    let source = match target.compositing_space {
        Some(CompositingSpace::Srgb) => image.texture.create_view(&default()),
        _ => image.texture_view.clone(),
    };
    let group = blit.create_bind_group(context.render_device(), &source, &cache);
    let mut attachment = target.get_unsampled_color_attachment();
    attachment.ops.load = wgpu::LoadOp::Clear(wgpu::Color::BLACK);
    let mut pass = context
        .command_encoder()
        .begin_render_pass(&wgpu::RenderPassDescriptor {
            label: Some("bevy_compute surface"),
            color_attachments: &[Some(attachment)],
            ..default()
        });
    pass.set_pipeline(pipeline);
    pass.set_bind_group(0, &group, &[]);
    pass.draw(0..3, 0..1);
    if target.out_texture().is_some() {
        presenter.shown.store(presenter.wanted, Relaxed);
    }
}
