//! No system of ours has an order that is left to chance.

use bevy::{
    core_pipeline::CorePipelinePlugin, ecs::schedule::ScheduleLabel, input::InputPlugin,
    prelude::*, render::RenderApp,
};
use bevy_compute::prelude::*;

use crate::support::{self, Add};

/// Those that one of our systems is part of. We have none in `ExtractSchedule`, which cannot be built here.
fn ambiguities(world: &mut World) -> Vec<String> {
    let labels: Vec<_> = world
        .resource::<Schedules>()
        .iter()
        .map(|(_, schedule)| schedule.label())
        .filter(|&label| label != ExtractSchedule.intern())
        .collect();
    let mut found = Vec::new();
    for label in labels {
        world.schedule_scope(label, |world, schedule| {
            schedule.initialize(world).unwrap();
            let name = |wanted| {
                schedule
                    .systems()
                    .unwrap()
                    .find(|&(key, _)| key == wanted)
                    .unwrap()
                    .1
                    .name()
                    .to_string()
            };
            let pairs = schedule
                .graph()
                .conflicting_systems()
                .iter()
                .map(|&(a, b, _)| format!("{label:?}: {} and {}", name(a), name(b)));
            found.extend(pairs.filter(|pair| pair.contains(" bevy_compute::")));
        });
    }
    found
}

#[test]
fn no_system_of_ours_is_ambiguous() {
    let mut test = support::start_with(default(), |app| {
        app.add_plugins((
            InputPlugin,
            CorePipelinePlugin,
            ComputePlugin::<Add>::default(),
            SurfacePlugin,
            ComputeDiagnosticsPlugin,
        ));
        app.add_plugins((
            bevy::sprite::SpritePlugin,
            bevy::sprite_render::SpriteRenderPlugin,
            bevy::text::TextPlugin,
        ));
        app.add_plugins((ComputeMaterialPlugin::<ColorMaterial>::default(), Inspect));
    })
    .unwrap();
    let in_renderer = test.app.world_mut().remove_resource::<Found>().unwrap().0;
    assert_eq!(
        [ambiguities(test.app.world_mut()), in_renderer].concat(),
        [""; 0]
    );

    // The check can tell.
    test.app.add_systems(PreUpdate, |_: Gpu| {});
    assert_ne!(ambiguities(test.app.world_mut()), [""; 0]);
}

#[derive(Resource)]
struct Found(Vec<String>);

/// Looks at the render app before surfaces take it.
struct Inspect;

impl Plugin for Inspect {
    fn build(&self, _: &mut App) {}

    fn finish(&self, app: &mut App) {
        let found = ambiguities(app.sub_app_mut(RenderApp).world_mut());
        app.insert_resource(Found(found));
    }
}
