//! Adds the runtime and job types to an app.

use std::marker::PhantomData;

use bevy::{
    ecs::system::RunSystemOnce,
    prelude::*,
    render::{ExtractSchedule, MainWorld, RenderApp},
};

use crate::{
    Compute, ComputeDelivery, ComputeMode, ComputeSettings, ComputeStats,
    world::{inject::inject, wiring},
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
        if !app.is_plugin_added::<RuntimePlugin>() {
            app.add_plugins(RuntimePlugin);
        }
        wiring::add_job_type::<C>(app.world_mut());
    }

    /// Two plugins of a game may each need the same job type.
    fn is_unique(&self) -> bool {
        false
    }
}

/// The runtime's systems, to order yours against.
#[derive(SystemSet, Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ComputeSystems {
    /// In [`PreUpdate`]: waits for the last frame's runs, writes their results into their
    /// components and triggers their events.
    Inject,
    /// In the render app's [`ExtractSchedule`]: submits the frame's runs. The renderer has then
    /// submitted the frame before and has not begun this one.
    Extract,
}

pub(crate) struct RuntimePlugin;

impl Plugin for RuntimePlugin {
    fn build(&self, app: &mut App) {
        wiring::add_runtime(app.world_mut());
        app.register_type::<ComputeMode>()
            .register_type::<ComputeDelivery>()
            .register_type::<ComputeSettings>()
            .register_type::<ComputeStats>()
            .add_systems(PreUpdate, inject.in_set(ComputeSystems::Inject));
    }

    fn finish(&self, app: &mut App) {
        if let Some(render_app) = app.get_sub_app_mut(RenderApp) {
            let extract = |mut main_world: ResMut<MainWorld>| wiring::extract(&mut main_world);
            render_app.add_systems(ExtractSchedule, extract.in_set(ComputeSystems::Extract));
        } else {
            // Nothing can run, but every job must still be told so.
            app.add_systems(Last, wiring::extract.in_set(ComputeSystems::Extract));
        }
    }

    /// Every plugin has finished by now, so there is a device whatever their order.
    fn cleanup(&self, app: &mut App) {
        if let Err(error) = app.world_mut().run_system_once(wiring::connect) {
            error!("bevy_compute could not look for a device: {error}");
        }
    }
}
