//! The schedules, systems and observers that tie the Compute World to the app's world.

use std::any::TypeId;

use bevy::{
    ecs::{
        change_detection::CheckChangeTicks,
        entity_disabling::Disabled,
        query::Allow,
        resource::IS_RESOURCE,
        schedule::{ScheduleLabel, SingleThreadedExecutor},
    },
    prelude::*,
    render::renderer::{RenderAdapter, RenderDevice, RenderQueue},
};

use super::{
    ComputeWorld,
    extract::extract_jobs,
    inject::{WriteResults, write_results},
    table::JobTable,
};
use crate::{Compute, ComputeSettings, ComputeStats, shader::sources::ShaderAssets};

#[derive(ScheduleLabel, Clone, Debug, PartialEq, Eq, Hash)]
struct ExtractJobs;

/// Each type has a system in this set. Tickets order the work, so the systems need no order.
#[derive(SystemSet, Clone, Debug, PartialEq, Eq, Hash)]
struct EachType;

pub(crate) fn add_runtime(world: &mut World) {
    world.insert_resource(ComputeWorld::new());
    world.init_resource::<ComputeSettings>();
    world.init_resource::<ComputeStats>();
    world.add_observer(age_ticks);

    let mut extract = Schedule::new(ExtractJobs);
    extract.add_systems((
        (connect, poll_shaders).chain().before(EachType),
        submit.after(EachType).after(poll_shaders),
    ));
    for mut schedule in [extract, Schedule::new(WriteResults)] {
        // Every system needs the Compute World, so none could run beside another.
        schedule.set_executor(SingleThreadedExecutor::new());
        world.add_schedule(schedule);
    }
}

/// Does nothing if `C` is already registered.
pub(crate) fn add_job_type<C: Compute>(world: &mut World) {
    let component = world.register_component::<C>();
    let existing: Vec<_> = world
        .query_filtered::<Entity, (With<C>, Allow<Disabled>)>()
        .iter(world)
        .collect();
    let added = world
        .resource_mut::<ComputeWorld>()
        .scope(|tables, backend| {
            if tables.index_of(TypeId::of::<C>()).is_some() {
                return false;
            }
            let mut table = JobTable::of::<C>(component);
            if let Some(device) = backend.device() {
                table.attach(device);
            }
            for entity in existing {
                table
                    .rows
                    .find_or_add(entity, &mut tables.serials, &table.layout);
            }
            tables.types.insert(TypeId::of::<C>(), tables.tables.len());
            tables.tables.push(table);
            true
        });
    if !added {
        return;
    }

    world.add_observer(add_job::<C>);
    world.add_observer(remove_job::<C>);
    let mut schedules = world.resource_mut::<Schedules>();
    schedules.add_systems(
        ExtractJobs,
        extract_jobs::<C>.in_set(EachType).ambiguous_with(EachType),
    );
    schedules.add_systems(
        WriteResults,
        write_results::<C>.in_set(EachType).ambiguous_with(EachType),
    );
}

/// Sends the frame's work to the GPU.
pub(crate) fn extract(world: &mut World) {
    world.run_schedule(ExtractJobs);
}

pub(crate) fn connect(
    renderer: Option<(Res<RenderDevice>, Res<RenderQueue>, Res<RenderAdapter>)>,
    mut compute: ResMut<ComputeWorld>,
) {
    if let Some((device, queue, adapter)) = renderer {
        compute.scope(|tables, backend| backend.connect(&device, &queue, &adapter, tables));
    }
}

fn poll_shaders(
    assets: Option<(
        Res<Assets<Shader>>,
        Res<AssetServer>,
        MessageReader<AssetEvent<Shader>>,
    )>,
    settings: Res<ComputeSettings>,
    mut compute: ResMut<ComputeWorld>,
) {
    let Some((shaders, server, mut events)) = assets else {
        return;
    };
    let events: Vec<_> = events.read().copied().collect();
    let assets = ShaderAssets {
        shaders: &shaders,
        server: &server,
        events: &events,
        timeout: settings.shader_timeout,
    };
    compute.scope(|tables, backend| {
        tables
            .tables
            .iter_mut()
            .for_each(|table| table.poll_shader(&assets, backend.device()));
    });
}

fn submit(mut compute: ResMut<ComputeWorld>, mut stats: ResMut<ComputeStats>) {
    stats.set_if_neq(compute.scope(|tables, backend| {
        tables.frame += 1;
        backend.submit(tables)
    }));
}

fn add_job<C: Compute>(insert: On<Insert, C>, mut compute: ResMut<ComputeWorld>) {
    let tables = compute.tables();
    if let Some(index) = tables.index_of(TypeId::of::<C>()) {
        let table = &mut tables.tables[index];
        table
            .rows
            .find_or_add(insert.entity, &mut tables.serials, &table.layout);
    }
}

fn remove_job<C: Compute>(discard: On<Discard, C>, mut compute: ResMut<ComputeWorld>) {
    let tables = compute.tables();
    let Some(index) = tables.index_of(TypeId::of::<C>()) else {
        return;
    };
    let table = &mut tables.tables[index];
    // `resource_scope` removes a resource and puts it back, which must not cost it its state. So a
    // removed resource is only forgotten if extract finds it still gone.
    let after = discard.trigger().new_archetype;
    if after
        .is_some_and(|after| after.contains(IS_RESOURCE) && !after.contains(table.typed.component))
    {
        table.rows.wake(discard.entity);
    } else {
        table.remove(discard.entity);
    }
}

/// Bevy moves very old ticks forward. Ours must move with them, or that would look like an edit.
fn age_ticks(check: On<CheckChangeTicks>, mut compute: ResMut<ComputeWorld>) {
    for table in &mut compute.tables().tables {
        table.rows.wake_where(|_, job| {
            if let Some(seen) = &mut job.seen {
                seen.check_tick(*check);
            }
            false
        });
    }
}
