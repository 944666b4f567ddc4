//! Adds the runtime and job types to an app.

use std::marker::PhantomData;

use bevy::{
    asset::{AssetTrackingSystems, publish_asset_server_diagnostics},
    ecs::{schedule::ScheduleLabel, system::ScheduleSystem},
    input::InputSystems,
    prelude::*,
    render::RenderApp,
    time::check_delayed_command_queues,
};

use crate::{
    Compute, ComputeDelivery, ComputeMode, ComputeOrder, ComputePlacement, ComputeSettings,
    ComputeStats, ComputeSystems, ComputeWorld, sharing,
    world::{watch, wiring},
};

/// Runs the jobs of type `C`. The first one added also sets up the shared runtime.
pub struct ComputePlugin<C: Compute>(PhantomData<C>);

impl<C: Compute> Default for ComputePlugin<C> {
    fn default() -> Self {
        Self(PhantomData)
    }
}

impl<C: Compute> Plugin for ComputePlugin<C> {
    fn build(&self, app: &mut App) {
        add_runtime(app);
        watch::add_job_type::<C>(app.world_mut());
    }

    /// Two plugins of a game may each need the same job type.
    fn is_unique(&self) -> bool {
        false
    }
}

/// Adds your own things to the [`ComputeWorld`].
pub trait ComputeAppExt {
    /// The Compute World, to put resources in.
    fn compute_world_mut(&mut self) -> &mut World;

    /// Adds systems to [`ComputeExtract`](crate::ComputeExtract) or
    /// [`ComputeInject`](crate::ComputeInject).
    fn add_compute_systems<M>(
        &mut self,
        schedule: impl ScheduleLabel,
        systems: impl IntoScheduleConfigs<ScheduleSystem, M>,
    ) -> &mut Self;
}

impl ComputeAppExt for App {
    fn compute_world_mut(&mut self) -> &mut World {
        add_runtime(self);
        self.world_mut()
            .resource_mut::<ComputeWorld>()
            .into_inner()
            .world_mut()
    }

    fn add_compute_systems<M>(
        &mut self,
        schedule: impl ScheduleLabel,
        systems: impl IntoScheduleConfigs<ScheduleSystem, M>,
    ) -> &mut Self {
        self.compute_world_mut()
            .get_resource_or_init::<Schedules>()
            .add_systems(schedule, systems);
        self
    }
}

pub(crate) fn add_runtime(app: &mut App) {
    if !app.is_plugin_added::<RuntimePlugin>() {
        app.add_plugins(RuntimePlugin);
    }
}

struct RuntimePlugin;

impl Plugin for RuntimePlugin {
    fn build(&self, app: &mut App) {
        wiring::add_runtime(app.world_mut());
        // It may wait for the GPU, so it comes after what Bevy has to do there.
        let inject = wiring::inject
            .after(AssetTrackingSystems)
            .after(publish_asset_server_diagnostics)
            .after(InputSystems)
            .after(check_delayed_command_queues);
        app.register_type::<ComputeMode>()
            .register_type::<ComputeDelivery>()
            .register_type::<ComputePlacement>()
            .register_type::<ComputeOrder>()
            .register_type::<ComputeSettings>()
            .register_type::<ComputeStats>()
            .add_systems(PreUpdate, inject.in_set(ComputeSystems::Inject));
    }

    fn finish(&self, app: &mut App) {
        sharing::note_default_sampler(app);
        match app.get_sub_app_mut(RenderApp) {
            Some(render_app) => sharing::install(render_app),
            None => _ = app.add_systems(Last, wiring::extract_without_renderer),
        }
    }

    /// Every plugin has finished by now, so there is a device whatever their order.
    fn cleanup(&self, app: &mut App) {
        wiring::connect(app.world_mut());
    }
}
