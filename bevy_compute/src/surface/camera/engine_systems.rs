//! Runs Bevy's own systems of a schedule, and none of the app's.
//!
//! An entity cannot be rendered until `PostUpdate` has worked out its transform, its visibility and
//! its pipeline. Many of those systems are private or generic over a material, so they cannot be put
//! in a schedule of ours. They are picked out of Bevy's by name instead.

use bevy::{
    ecs::{
        error::{BevyError, ErrorContext},
        schedule::{SystemExecutor, SystemSchedule, default_executor},
        system::RunSystemError,
    },
    prelude::*,
    render::{RenderApp, renderer::RenderGraph},
};
use fixedbitset::FixedBitSet;

use crate::sharing::OutOfTurn;

/// The crates that drawing needs. Animation, audio and UI are left out, as they would advance.
const CRATES: [&str; 11] = [
    "bevy_asset",
    "bevy_camera",
    "bevy_core_pipeline",
    "bevy_light",
    "bevy_mesh",
    "bevy_pbr",
    "bevy_render",
    "bevy_sprite",
    "bevy_sprite_render",
    "bevy_text",
    "bevy_transform",
];

pub(super) fn install(app: &mut App) {
    let set = |schedule: &mut Schedule| {
        _ = schedule.set_executor(Selective {
            usual: default_executor(),
            chosen: None,
        })
    };
    app.edit_schedule(PostUpdate, set);
    if let Some(render_app) = app.get_sub_app_mut(RenderApp) {
        render_app.edit_schedule(RenderGraph, set);
    }
}

/// The usual executor, except while the world has [`OutOfTurn`].
struct Selective {
    usual: Box<dyn SystemExecutor>,
    /// The places of Bevy's systems.
    chosen: Option<Vec<usize>>,
}

impl SystemExecutor for Selective {
    fn init(&mut self, schedule: &SystemSchedule) {
        self.chosen = None;
        self.usual.init(schedule);
    }

    /// Out of turn no run condition is asked, as one of the app's may count how often it is.
    fn run(
        &mut self,
        schedule: &mut SystemSchedule,
        world: &mut World,
        skipped: Option<&FixedBitSet>,
        on_error: fn(BevyError, ErrorContext),
    ) {
        if !world.contains_resource::<OutOfTurn>() {
            return self.usual.run(schedule, world, skipped, on_error);
        }
        #[expect(unsafe_code, reason = "an executor has no other way to its systems")]
        // SAFETY: the list is left as it is, and only methods of `System` are called on what it holds.
        let systems = unsafe { schedule.systems_mut() };
        let chosen = self.chosen.get_or_insert_with(|| {
            let is_bevys = |name: &str| {
                name.split_once("::")
                    .is_some_and(|(owner, _)| CRATES.contains(&owner))
            };
            (0..systems.len())
                .filter(|&index| is_bevys(&systems[index].name()))
                .collect()
        });
        for &index in &*chosen {
            let system = &mut systems[index];
            if let Err(RunSystemError::Failed(error)) = system.run((), world) {
                on_error(
                    error,
                    ErrorContext::System {
                        name: system.name(),
                        last_run: system.get_last_run(),
                    },
                );
            }
        }
    }

    fn set_apply_final_deferred(&mut self, value: bool) {
        self.usual.set_apply_final_deferred(value);
    }
}
