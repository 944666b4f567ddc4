//! Lets users put their own resources and systems in the Compute World.

use std::ops::Deref;

use bevy::{
    ecs::{schedule::ScheduleLabel, world::CommandQueue},
    prelude::*,
};

use super::ComputeWorld;

/// A schedule of the Compute World. It runs at the end of each frame, just before the frame's jobs
/// are recorded.
#[derive(ScheduleLabel, Clone, Debug, PartialEq, Eq, Hash)]
pub struct ComputeExtract;

/// A schedule of the Compute World. It runs in each frame's `PreUpdate`, just after the jobs'
/// results and events.
#[derive(ScheduleLabel, Clone, Debug, PartialEq, Eq, Hash)]
pub struct ComputeInject;

/// The app's world, as a resource of the Compute World during [`ComputeExtract`] and
/// [`ComputeInject`].
#[derive(Resource)]
pub struct AppWorld {
    world: World,
    commands: CommandQueue,
}

impl AppWorld {
    /// Changes the app's world, once the schedule has run.
    pub fn queue(&mut self, command: impl FnOnce(&mut World) + Send + 'static) {
        self.commands.push(command);
    }
}

impl Deref for AppWorld {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

/// An empty world that stands in for the app's while that is lent.
#[derive(Resource, Default)]
struct StandIn(World);

pub(super) fn run_schedule(app_world: &mut World, label: impl ScheduleLabel + Clone) {
    let schedules = app_world
        .resource::<ComputeWorld>()
        .world
        .get_resource::<Schedules>();
    if !schedules.is_some_and(|schedules| schedules.contains(label.clone())) {
        return;
    }
    let commands = app_world.resource_scope(|app_world, mut compute: Mut<ComputeWorld>| {
        let own = &mut compute.world;
        let stand_in = own.remove_resource::<StandIn>().unwrap_or_default().0;
        own.insert_resource(AppWorld {
            world: std::mem::replace(app_world, stand_in),
            commands: default(),
        });
        own.run_schedule(label);

        let AppWorld { world, commands } = own.remove_resource()?;
        own.insert_resource(StandIn(std::mem::replace(app_world, world)));
        Some(commands)
    });
    commands
        .into_iter()
        .for_each(|mut commands| commands.apply(app_world));
}
