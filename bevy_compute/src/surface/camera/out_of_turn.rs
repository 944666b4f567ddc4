//! Renders some cameras in the middle of a frame, so that nothing else notices.

use std::time::Duration;

use bevy::{
    app::SubApp,
    asset::handle_internal_asset_events,
    ecs::{
        component::{ComponentId, ComponentInfo, Components},
        entity::EntityHashSet,
    },
    platform::{cell::SyncCell, collections::HashSet, time::Instant},
    prelude::*,
    render::{
        Render, RenderApp, RenderSystems,
        camera::{ExtractedCamera, SortedCameras, sort_cameras},
        gpu_readback::Readback,
        render_resource::{CachedPipelineState, PipelineCache},
        sync_world::MainEntity,
        view::screenshot::{Capturing, Screenshot},
    },
    time::{TimeSender, create_time_channels},
};

use crate::{ComputeError, ComputeSettings, ComputeWorld, sharing::OutOfTurn};

/// Whether `PostUpdate` has begun and the frame has not been extracted. Some of its systems forget
/// what they found when they run again.
#[derive(Resource, Default)]
pub(in crate::surface) struct Unextracted(pub bool);

/// The render app, while it is not on the render thread or in use.
#[derive(Resource)]
struct Parked(SyncCell<Option<SubApp>>);

/// A resource of the render world: the cameras that are rendered, and what is kept between renders.
#[derive(Resource, Default)]
struct Chosen {
    cameras: EntityHashSet,
    /// The pipelines whose shaders did not come in time.
    given_up: HashSet<usize>,
}

pub(super) fn install(app: &mut App) {
    if let Some(render_app) = app.get_sub_app_mut(RenderApp) {
        let system = leave_out_others
            .in_set(RenderSystems::CreateViews)
            .after(sort_cameras);
        render_app
            .init_resource::<Chosen>()
            .add_systems(Render, system.run_if(resource_exists::<OutOfTurn>));
    }
}

/// No system can reach a sub-app, so this has the app's world hold the render app between frames.
/// `before_extract` is called at the very end of each.
pub(in crate::surface) fn take_over(app: &mut App, before_extract: fn(&mut World)) {
    let end_frame = move |world: &mut World| {
        before_extract(world);
        world.resource_mut::<Unextracted>().0 = false;
        unpark(world)
    };
    #[cfg(not(target_arch = "wasm32"))]
    if super::render_thread::take_over(app, end_frame) {
        return;
    }
    if let Some(render_app) = app.remove_sub_app(RenderApp) {
        park(app.world_mut(), render_app);
        let mut stand_in = SubApp::new();
        stand_in.set_extract(move |world, _| {
            if let Some(mut render_app) = end_frame(world) {
                render_app.extract(world);
                render_app.update();
                park(world, render_app);
            }
        });
        app.insert_sub_app(StandIn, stand_in);
    }
}

#[derive(bevy::app::AppLabel, Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct StandIn;

fn park(world: &mut World, render_app: SubApp) {
    *world
        .get_resource_or_insert_with(|| Parked(SyncCell::new(None)))
        .0
        .get() = Some(render_app);
}

fn unpark(world: &mut World) -> Option<SubApp> {
    world.get_resource_mut::<Parked>()?.0.get().take()
}

/// Lends the renderer, once it has submitted the last frame.
pub(super) fn with_renderer<T>(
    world: &mut World,
    work: impl FnOnce(&mut World, &mut Renderer) -> Result<T, ComputeError>,
) -> Result<T, ComputeError> {
    let cannot = |reason| ComputeError::CannotRender { reason };
    if !world.resource::<Schedules>().contains(PostUpdate) {
        return Err(cannot(
            "`PostUpdate` is running; do it from another schedule",
        ));
    }
    let app = unpark(world);
    #[cfg(not(target_arch = "wasm32"))]
    let app = app.or_else(|| super::render_thread::fetch(world));
    let mut renderer =
        Renderer(app.ok_or_else(|| cannot("there is no renderer, or it is extracting"))?);
    world.resource_mut::<ComputeWorld>().note_frame_rendered();
    if std::mem::take(&mut world.resource_mut::<Unextracted>().0) {
        renderer.extract_and_render(world, EntityHashSet::new());
    }
    let result = work(world, &mut renderer);
    park(world, renderer.0);
    result
}

pub(super) struct Renderer(SubApp);

impl Renderer {
    /// Bevy skips a draw whose pipeline is not ready, so this renders again until all are.
    pub fn render(&mut self, world: &mut World, cameras: &EntityHashSet) {
        let (timeout, mut last_progress) =
            (ComputeSettings::of(world).shader_timeout, Instant::now());
        loop {
            let known = self.pipelines().map(|cache| cache.pipelines().count());
            world.insert_resource(OutOfTurn);
            world.run_schedule(PostUpdate);
            world.remove_resource::<OutOfTurn>();
            self.extract_and_render(world, cameras.clone());

            let Some(cache) = self.pipelines() else {
                return;
            };
            let given_up = &self.0.world().resource::<Chosen>().given_up;
            let waiting: Vec<_> = cache
                .waiting_pipelines()
                .filter(|id| !given_up.contains(id))
                .collect();
            // What needed a new pipeline may have taken a frame to prepare something else as well.
            if waiting.is_empty() && known == Some(cache.pipelines().count()) {
                return;
            }
            if cache
                .pipelines()
                .any(|pipeline| matches!(pipeline.state, CachedPipelineState::Creating(_)))
            {
                last_progress = Instant::now();
            } else if last_progress.elapsed() > timeout {
                error!(
                    "the shaders of {} render pipelines did not load; what uses them is not drawn",
                    waiting.len()
                );
                return self
                    .0
                    .world_mut()
                    .resource_mut::<Chosen>()
                    .given_up
                    .extend(waiting);
            }
            // Nothing loads in a browser until the frame is over, so what needs that is left out.
            if crate::IS_WEB {
                if known == Some(cache.pipelines().count()) {
                    return;
                }
                continue;
            }
            std::thread::sleep(Duration::from_millis(1));
            #[cfg(not(target_arch = "wasm32"))]
            bevy::tasks::tick_global_task_pools_on_main_thread();
            handle_internal_asset_events(world);
        }
    }

    fn pipelines(&self) -> Option<&PipelineCache> {
        self.0.world().get_resource()
    }

    fn extract_and_render(&mut self, world: &mut World, cameras: EntityHashSet) {
        // A screenshot is of the frame itself. Bevy passes over those that it takes to be under way.
        let waiting = |all: Query<Entity, (With<Screenshot>, Without<Capturing>)>| {
            all.iter().collect::<Vec<_>>()
        };
        let screenshots: Vec<Entity> = world.run_system_cached(waiting).unwrap_or_default();
        screenshots.iter().for_each(|&entity| {
            _ = world
                .get_entity_mut(entity)
                .map(|mut entity| _ = entity.insert(Capturing))
        });

        let render = self.0.world_mut();
        render.insert_resource(OutOfTurn);
        render.resource_mut::<Chosen>().cameras = cameras;
        // Each render sends the app the time of a frame. This one goes nowhere.
        let time_sender = std::mem::replace(
            &mut *render.resource_mut::<TimeSender>(),
            create_time_channels().0,
        );
        self.0.extract(world);
        self.0.update();
        let render = self.0.world_mut();
        *render.resource_mut::<TimeSender>() = time_sender;
        render.remove_resource::<OutOfTurn>();

        for entity in screenshots {
            world
                .get_entity_mut(entity)
                .into_iter()
                .for_each(|mut entity| _ = entity.remove::<Capturing>());
        }
        if let Some(executor) = world.resource_mut::<ComputeWorld>().executor() {
            executor.stats.renders_out_of_turn += 1;
        }
    }
}

/// Other cameras are prepared as in any frame, since Bevy keeps their draw lists and textures from
/// one to the next. They only do not draw.
fn leave_out_others(
    chosen: Res<Chosen>,
    mut sorted: ResMut<SortedCameras>,
    mut cameras: Query<(Entity, &MainEntity, &mut ExtractedCamera)>,
    readbacks: Query<Entity, With<Readback>>,
    components: &Components,
    mut ui_view: Local<Option<ComponentId>>,
    mut commands: Commands,
) {
    let is_ui_view = |info: &&ComponentInfo| *info.name() == *"bevy_ui_render::UiCameraView";
    *ui_view = ui_view.or_else(|| {
        components
            .iter_registered()
            .find(is_ui_view)
            .map(ComponentInfo::id)
    });
    let mut drawn = EntityHashSet::new();
    for (entity, main, mut camera) in &mut cameras {
        if chosen.cameras.contains(&main.id()) {
            drawn.insert(entity);
            // UI goes over a surface's window, and not into its pixels.
            ui_view
                .iter()
                .for_each(|&id| _ = commands.entity(entity).remove_by_id(id));
        } else {
            // Its window has no picture to draw on now, and only so does it keep its textures.
            camera.clear_color = ClearColorConfig::None;
        }
    }
    sorted.0.retain(|camera| drawn.contains(&camera.entity));
    readbacks
        .iter()
        .for_each(|entity| _ = commands.entity(entity).remove::<Readback>());
}
