//! Runs schedules out of turn: on one thread, and some with none of the app's systems.
//!
//! An entity cannot be rendered until `PostUpdate` has worked out its transform, its visibility and
//! its pipeline. Many of those systems are private or generic over a material, so they cannot be put
//! in a schedule of ours. They are picked out of Bevy's by name instead.

use bevy::{
    core_pipeline::{Core2d, Core3d},
    ecs::{
        error::{BevyError, ErrorContext},
        schedule::{
            ScheduleLabel, SingleThreadedExecutor, SystemExecutor, SystemSchedule, default_executor,
        },
        system::RunSystemError,
    },
    prelude::*,
    render::{Render, RenderApp, renderer::RenderGraph},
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
    let set = |only_bevys| {
        move |schedule: &mut Schedule| {
            schedule.set_executor(Selective {
                usual: default_executor(),
                alone: SingleThreadedExecutor::new(),
                only_bevys,
                chosen: None,
            });
        }
    };
    app.edit_schedule(PostUpdate, set(true));
    if let Some(render_app) = app.get_sub_app_mut(RenderApp) {
        render_app.edit_schedule(RenderGraph, set(true));
        for label in [
            ExtractSchedule.intern(),
            Render.intern(),
            Core2d.intern(),
            Core3d.intern(),
        ] {
            render_app
                .get_schedule_mut(label)
                .into_iter()
                .for_each(set(false));
        }
        // As Bevy had it: the commands of extract are applied when rendering begins.
        render_app.edit_schedule(ExtractSchedule, |schedule| {
            _ = schedule.set_apply_final_deferred(false)
        });
    }
}

/// The usual executor, except while the world has [`OutOfTurn`]. Someone is waiting then, and most
/// systems have so little to do that handing them to other threads would take longer.
struct Selective {
    usual: Box<dyn SystemExecutor>,
    alone: SingleThreadedExecutor,
    only_bevys: bool,
    /// The places of Bevy's systems.
    chosen: Option<Vec<usize>>,
}

/// Debug gizmos count on run conditions to keep them off.
fn is_needed(system: &str) -> bool {
    system
        .split_once("::")
        .is_some_and(|(owner, _)| CRATES.contains(&owner))
        && !system.contains("::gizmos::")
}

impl SystemExecutor for Selective {
    fn init(&mut self, schedule: &SystemSchedule) {
        self.chosen = None;
        self.usual.init(schedule);
        self.alone.init(schedule);
    }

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
        if !self.only_bevys {
            return self.alone.run(schedule, world, skipped, on_error);
        }
        // No run condition is asked, as one of the app's may count how often it is.
        #[expect(unsafe_code, reason = "an executor has no other way to its systems")]
        // SAFETY: the list is left as it is, and only methods of `System` are called on what it holds.
        let systems = unsafe { schedule.systems_mut() };
        let chosen = self.chosen.get_or_insert_with(|| {
            (0..systems.len())
                .filter(|&index| is_needed(&systems[index].name()))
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
        self.alone.set_apply_final_deferred(value);
    }
}
