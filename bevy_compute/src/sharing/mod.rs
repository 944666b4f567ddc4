//! Shares buffers, images and meshes with Bevy's renderer, and puts submits in its graph.

pub(crate) mod drafts;
mod graph;
mod images;
pub(crate) mod materials;
mod prepare;

use bevy::{
    app::SubApp,
    asset::{LoadState, UntypedAssetId},
    camera::RenderTarget,
    ecs::{message::MessageCursor, schedule::MainThreadExecutor},
    platform::collections::HashSet,
    prelude::*,
    render::{
        mesh::RenderMesh,
        render_asset::RenderAssets,
        storage::{GpuShaderBuffer, ShaderBuffer},
    },
    tasks::ComputeTaskPool,
};

use self::{drafts::Drafts, images::Images};
use crate::{
    ComputePlacement::AheadOfFrame,
    ComputeWorld,
    declare::{gpu_vec::SharedVec, plan::Shared},
    executor::{Executor, device::Device, submission::GraphSubmits, textures::Textures},
    world::{
        renderer::{AssetAccess, AssetNews, ImageUse, Renderer, Unusable},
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
        let submits = state
            .extract(main, render)
            .filter(|submits| submits.has_any_through(AheadOfFrame));
        // wgpu takes long over a submit, so another thread makes it while Bevy extracts.
        if let Some((pool, submits)) = ComputeTaskPool::try_get().zip(submits.clone()) {
            pool.spawn(async move { submits.submit_through(AheadOfFrame) })
                .detach();
        }
        if let Some(bevy_extract) = &mut bevy_extract {
            bevy_extract(main, render);
        }
        submits.inspect(|submits| submits.submit_through(AheadOfFrame));
        state.images.withhold_from_bevy(render);
    });
}

pub(crate) fn note_default_sampler(app: &mut App) {
    let sampler = app
        .get_added_plugins::<ImagePlugin>()
        .first()
        .map(|plugin| plugin.default_sampler.clone());
    let own_world = app
        .world_mut()
        .resource_mut::<ComputeWorld>()
        .into_inner()
        .world_mut();
    own_world.get_resource_or_init::<Drafts>().default_sampler = sampler.unwrap_or_default();
}

/// A resource of a world while it is used to render in the middle of a frame. Extract then brings
/// shared data up to date, and runs no job.
#[derive(Resource)]
pub(crate) struct OutOfTurn;

#[derive(Default)]
struct State {
    has_run: bool,
    images: Images,
    mesh_events: MessageCursor<AssetEvent<Mesh>>,
    cameras: Option<QueryState<(&'static Camera, &'static RenderTarget)>>,
}

impl State {
    /// Returns the submits that it leaves to be made.
    fn extract(&mut self, main: &mut World, render: &mut World) -> Option<GraphSubmits> {
        // In its first extract with a device, Bevy empties its render assets.
        let renderer_is_starting =
            wiring::connect(main) | !std::mem::replace(&mut self.has_run, true);
        self.images.begin_frame(renderer_is_starting);
        self.cameras.get_or_insert_with(|| main.query());
        let in_turn = !render.contains_resource::<OutOfTurn>();
        if in_turn {
            wiring::prepare_extract(main);
        }
        main.resource_scope(|main, mut compute: Mut<ComputeWorld>| {
            let mut side = RenderSide {
                state: self,
                main,
                render,
            };
            match in_turn {
                true => wiring::extract(main, &mut compute, Some(&mut side)),
                false => wiring::catch_up(&mut compute, &mut side),
            }
        });
        wiring::publish_stats(main);

        let mut replaced = self.images.announce_replacements(main);
        let mut compute = main.resource_mut::<ComputeWorld>();
        let executor = compute.executor();
        let handed_over = executor.map(|executor| {
            if !renderer_is_starting {
                publish_buffers(executor, render, &mut replaced);
            }
            (executor.graph.clone(), executor.take_mesh_writes())
        });
        let submits = handed_over
            .as_ref()
            .filter(|_| in_turn)
            .map(|(submits, _)| submits.clone());
        graph::hand_over(handed_over, main, render);
        materials::rebind(main, &replaced);
        submits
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
    main: &'a World,
    render: &'a mut World,
}

impl Renderer for RenderSide<'_> {
    fn refresh(
        &mut self,
        own_world: &mut World,
        textures: &mut Textures,
        device: &Device,
    ) -> AssetNews {
        let drafts = own_world.get_resource_or_init::<Drafts>().into_inner();
        let mut news = self
            .state
            .images
            .refresh(self.main, self.render, drafts, textures, device);
        if let Some(events) = self.main.get_resource() {
            for event in self.state.mesh_events.read(events) {
                match *event {
                    AssetEvent::Modified { id } => _ = news.edited.insert(Shared::Mesh(id)),
                    AssetEvent::Added { id } => _ = news.arrived.insert(Shared::Mesh(id)),
                    _ => {}
                }
            }
        }
        let cameras = self
            .state
            .cameras
            .iter_mut()
            .flat_map(|cameras| cameras.iter(self.main));
        let targets = cameras
            .filter(|(camera, _)| camera.is_active)
            .filter_map(|(_, target)| target.as_image());
        news.camera_targets = targets.map(Handle::id).collect();
        news
    }

    fn is_pipelined(&self) -> bool {
        self.render.contains_resource::<MainThreadExecutor>()
    }
}

impl AssetAccess for RenderSide<'_> {
    fn image(
        &mut self,
        id: AssetId<Image>,
        usage: ImageUse,
        textures: &mut Textures,
        device: &Device,
    ) -> Result<bool, Unusable> {
        self.state.images.claim(
            id,
            usage.storage,
            (self.main, self.render),
            textures,
            device,
        )
    }

    fn vertex_bytes(&self, id: AssetId<Mesh>) -> Result<Option<u64>, Unusable> {
        let Some(mesh) = find_asset(id, self.main.get_resource(), self.main.get_resource())? else {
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
}

/// `None` while it loads.
pub(crate) fn find_asset<'a, A: Asset>(
    id: AssetId<A>,
    assets: Option<&'a Assets<A>>,
    server: Option<&AssetServer>,
) -> Result<Option<&'a A>, Unusable> {
    let asset = assets.and_then(|assets| assets.get(id));
    match (asset, server.map(|server| server.load_state(id))) {
        (Some(_), _) | (None, Some(LoadState::Loading)) => Ok(asset),
        (None, Some(LoadState::Failed(error))) => Err(Unusable::Missing(error.to_string())),
        (None, _) => Err(Unusable::Missing(format!(
            "`Assets<{}>` does not hold it",
            A::short_type_path()
        ))),
    }
}
