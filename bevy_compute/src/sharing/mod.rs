//! Shares buffers, images and meshes with Bevy's renderer, and puts submits in its graph.

mod graph;
mod images;
pub(crate) mod materials;
mod prepare;

use bevy::{
    app::SubApp,
    asset::{LoadState, UntypedAssetId},
    camera::RenderTarget,
    ecs::message::MessageCursor,
    platform::collections::HashSet,
    prelude::*,
    render::{
        mesh::RenderMesh,
        render_asset::RenderAssets,
        storage::{GpuShaderBuffer, ShaderBuffer},
    },
};

use self::images::Images;
use crate::{
    ComputeWorld,
    declare::{gpu_vec::SharedVec, plan::Shared},
    executor::{Executor, device::Device, textures::Textures},
    world::{
        renderer::{AssetNews, Renderer, Unusable},
        wiring,
    },
};

/// Has extract run right before Bevy's own. The render thread has then submitted the last frame and
/// not begun this one, and Bevy has yet to see this frame's changes to assets.
pub(crate) fn install(render_app: &mut SubApp) {
    graph::install(render_app);
    let mut bevy_extract = render_app.take_extract();
    let mut state = State::default();
    render_app.set_extract(move |main, render| {
        state.extract(main, render);
        if let Some(bevy_extract) = &mut bevy_extract {
            bevy_extract(main, render);
        }
        state.images.withhold_from_bevy(render);
    });
}

#[derive(Default)]
struct State {
    has_run: bool,
    images: Images,
    mesh_events: MessageCursor<AssetEvent<Mesh>>,
    cameras: Option<QueryState<(&'static Camera, &'static RenderTarget)>>,
    camera_targets: HashSet<AssetId<Image>>,
}

impl State {
    fn extract(&mut self, main: &mut World, render: &mut World) {
        // In its first extract with a device, Bevy empties its render assets.
        let renderer_is_starting =
            wiring::connect(main) | !std::mem::replace(&mut self.has_run, true);
        self.images.begin_frame(renderer_is_starting);
        let cameras = self.cameras.get_or_insert_with(|| main.query()).iter(main);
        let targets = cameras
            .filter(|(camera, _)| camera.is_active)
            .filter_map(|(_, target)| target.as_image());
        self.camera_targets = targets.map(Handle::id).collect();

        wiring::extract(
            main,
            Some(&mut RenderSide {
                state: self,
                render,
            }),
        );

        let mut replaced = self.images.announce_replacements(main);
        let mut compute = main.resource_mut::<ComputeWorld>();
        let executor = compute.executor();
        let handed_over = executor.map(|executor| {
            if !renderer_is_starting {
                publish_buffers(executor, render, &mut replaced);
            }
            (executor.graph.clone(), executor.take_mesh_writes())
        });
        graph::hand_over(handed_over, main, render);
        materials::rebind(main, &replaced);
    }
}

/// Puts the buffers of `GpuVec`s under their handles.
fn publish_buffers(
    executor: &mut Executor,
    render: &mut World,
    replaced: &mut HashSet<UntypedAssetId>,
) {
    let Some(mut assets) = render.get_resource_mut::<RenderAssets<GpuShaderBuffer>>() else {
        return;
    };
    let vecs = &mut executor.memory.vecs;
    for id in std::mem::take(&mut vecs.republish) {
        let asset = SharedVec::handle(id).id();
        let Some(buffer) = vecs.get(id).map(|known| known.buffer.raw().clone()) else {
            assets.remove(asset);
            continue;
        };
        let buffer_descriptor = wgpu::BufferDescriptor {
            size: buffer.size(),
            usage: buffer.usage(),
            ..ShaderBuffer::default().buffer_description
        };
        if assets
            .insert(
                asset,
                GpuShaderBuffer {
                    buffer: buffer.into(),
                    buffer_descriptor,
                    had_data: false,
                },
            )
            .is_some()
        {
            replaced.insert(asset.untyped());
        }
    }
}

struct RenderSide<'a> {
    state: &'a mut State,
    render: &'a mut World,
}

impl Renderer for RenderSide<'_> {
    fn refresh(&mut self, world: &World, textures: &mut Textures, device: &Device) -> AssetNews {
        let mut news = self
            .state
            .images
            .refresh(world, self.render, textures, device);
        if let Some(events) = world.get_resource() {
            for event in self.state.mesh_events.read(events) {
                match *event {
                    AssetEvent::Modified { id } => _ = news.edited.insert(Shared::Mesh(id)),
                    AssetEvent::Added { id } => _ = news.arrived.insert(Shared::Mesh(id)),
                    _ => {}
                }
            }
        }
        news
    }

    fn image(
        &mut self,
        id: AssetId<Image>,
        storage: bool,
        world: &World,
        textures: &mut Textures,
        device: &Device,
    ) -> Result<bool, Unusable> {
        self.state
            .images
            .claim(id, storage, (world, self.render), textures, device)
    }

    fn vertex_bytes(&self, id: AssetId<Mesh>, world: &World) -> Result<Option<u64>, Unusable> {
        let Some(mesh) = find_asset(id, world)? else {
            return Ok(None);
        };
        if mesh.try_attributes().is_ok() {
            return Ok(Some(mesh.get_vertex_buffer_size() as u64));
        }
        // Its data has moved to the render world.
        let prepared = self
            .render
            .get_resource::<RenderAssets<RenderMesh>>()
            .and_then(|meshes| meshes.get(id));
        Ok(prepared.map(|mesh| u64::from(mesh.vertex_count) * mesh.layout.0.layout().array_stride))
    }

    fn is_camera_target(&self, id: AssetId<Image>) -> bool {
        self.state.camera_targets.contains(&id)
    }
}

/// `None` while it loads.
fn find_asset<A: Asset>(id: AssetId<A>, world: &World) -> Result<Option<&A>, Unusable> {
    let asset = world
        .get_resource::<Assets<A>>()
        .and_then(|assets| assets.get(id));
    match (asset, world.resource::<AssetServer>().load_state(id)) {
        (Some(_), _) | (None, LoadState::Loading) => Ok(asset),
        (None, LoadState::Failed(error)) => Err(Unusable::Missing(error.to_string())),
        (None, _) => Err(Unusable::Missing(format!(
            "`Assets<{}>` does not hold it",
            A::short_type_path()
        ))),
    }
}
