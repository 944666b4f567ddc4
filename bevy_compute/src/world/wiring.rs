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
    extract::Frame,
    inject::{WriteResults, deliver_answers, write_results},
    loose::Bare,
    open::{ComputeExtract, ComputeInject, run_schedule},
    renderer::Renderer,
    view::Viewer,
};
use crate::{Compute, ComputeMode, ComputePlacement, ComputeSettings, ComputeStats, Passes};

#[derive(ScheduleLabel, Clone, Debug, PartialEq, Eq, Hash)]
struct WakeJobs;

pub(crate) fn add_runtime(world: &mut World) {
    let mut compute = ComputeWorld::new();
    compute
        .tables()
        .add_type::<Bare>(world.register_component::<Bare>());
    world.insert_resource(compute);
    world.init_resource::<ComputeSettings>();
    world.init_resource::<ComputeStats>();
    world.add_observer(age_ticks);
    world.add_observer(note_mode);
    world.add_observer(note_placement);
    world.add_observer(forget_placement);
    for mut schedule in [Schedule::new(WakeJobs), Schedule::new(WriteResults)] {
        // Every system needs the Compute World, so none could run beside another.
        schedule.set_executor(SingleThreadedExecutor::new());
        world.add_schedule(schedule);
    }
}

/// Does nothing if `C` is already registered.
pub(crate) fn add_job_type<C: Compute>(world: &mut World) {
    let component = world.register_component::<C>();
    if !world
        .resource_mut::<ComputeWorld>()
        .tables()
        .add_type::<C>(component)
    {
        return;
    }
    world.add_observer(add_job::<C>);
    world.add_observer(remove_job::<C>);
    // Tickets order the work, so the systems need no order.
    let mut schedules = world.resource_mut::<Schedules>();
    schedules.add_systems(WakeJobs, wake_jobs::<C>.ambiguous_with_all());
    schedules.add_systems(WriteResults, write_results::<C>.ambiguous_with_all());
}

/// Forgets a job at once, even a resource.
pub(crate) fn forget_job<C: Compute>(world: &mut World, entity: Entity) {
    world
        .resource_mut::<ComputeWorld>()
        .tables()
        .remove(TypeId::of::<C>(), entity);
}

/// Takes up Bevy's device. Returns whether that is new.
pub(crate) fn connect(world: &mut World) -> bool {
    let renderer = || {
        let (device, queue) = (
            world.get_resource::<RenderDevice>()?,
            world.get_resource::<RenderQueue>()?,
        );
        Some((
            device.clone(),
            queue.clone(),
            world.get_resource::<RenderAdapter>()?.clone(),
        ))
    };
    let Some((device, queue, adapter)) = renderer() else {
        return false;
    };
    world
        .resource_mut::<ComputeWorld>()
        .scope(|tables, backend, own_world| {
            let is_new = backend.connect(&device, &queue, &adapter, tables);
            if is_new {
                own_world.insert_resource(device);
                own_world.insert_resource(queue);
            }
            is_new
        })
}

/// Runs the systems that come before [`extract`].
pub(crate) fn prepare_extract(world: &mut World) {
    world.flush();
    run_schedule(world, ComputeExtract);
    world.run_schedule(WakeJobs);
}

/// Sends the frame's work to the GPU.
pub(crate) fn extract(
    world: &World,
    compute: &mut ComputeWorld,
    renderer: Option<&mut dyn Renderer>,
) {
    compute.scope(|tables, backend, own_world| {
        let renderer = renderer.map(|renderer| renderer as &mut dyn Renderer);
        Frame {
            viewer: Viewer::new(world),
            settings: world.resource(),
            tables,
            backend,
            renderer,
            own_world,
            jobs_copy_from_others: false,
        }
        .extract();
    });
}

/// Instead of [`extract`], when the renderer is used in the middle of a frame: lets it see what has
/// been submitted so far.
pub(crate) fn catch_up(compute: &mut ComputeWorld, renderer: &mut dyn Renderer) {
    compute.scope(|tables, backend, own_world| {
        if let Ok(executor) = &mut backend.executor {
            let news = renderer.refresh(own_world, &mut executor.memory.textures, &executor.device);
            tables.hear(news, &executor.memory.textures);
            executor.restore_vecs();
            // Each run that it concerns is told.
            _ = backend.submit(tables);
        }
    });
}

pub(crate) fn publish_stats(world: &mut World) {
    let stats = world.resource::<ComputeWorld>().stats();
    world.resource_mut::<ComputeStats>().set_if_neq(stats);
}

/// Nothing can run, but every job must still be told so.
pub(crate) fn extract_without_renderer(world: &mut World) {
    prepare_extract(world);
    world
        .resource_scope(|world, mut compute: Mut<ComputeWorld>| extract(world, &mut compute, None));
}

pub(crate) fn inject(world: &mut World) {
    world.flush();
    deliver_answers(world);
    run_schedule(world, ComputeInject);
}

fn wake_jobs<C: Compute>(
    changed: Query<(Entity, Ref<C>), (Changed<C>, Allow<Disabled>)>,
    changed_mode: Query<Entity, (With<C>, Changed<ComputeMode>, Allow<Disabled>)>,
    mut lost_their_mode: RemovedComponents<ComputeMode>,
    mut compute: ResMut<ComputeWorld>,
    mut has_run: Local<bool>,
) {
    let (tables, job_type) = (compute.tables(), TypeId::of::<C>());
    // Jobs can be older than their plugin, and an edit can change a job's signature.
    if !std::mem::replace(&mut *has_run, true) || C::has_signatures() {
        changed
            .iter()
            .for_each(|(entity, job)| _ = tables.find_or_add(job_type, entity, &*job));
    }
    let (Some(known), has_heirs, tables) = (
        tables.types.get(&job_type),
        !tables.heirs.is_empty(),
        &mut tables.tables,
    ) else {
        return;
    };
    let mut wake = |entity, tick| {
        let row = known
            .table_of(entity)
            .and_then(|index| tables[index].rows.wake(entity));
        // Heirs are revived before jobs are looked at, and must know if their producer was edited.
        if let (true, Some(tick), Some(Some(job))) = (has_heirs, tick, row) {
            job.notice(tick);
        }
    };
    changed
        .iter()
        .for_each(|(entity, job)| wake(entity, has_heirs.then(|| job.last_changed())));
    changed_mode
        .iter()
        .chain(lost_their_mode.read())
        .for_each(|entity| wake(entity, None));
}

fn add_job<C: Compute>(
    insert: On<Insert, C>,
    jobs: Query<(&C, Option<&ComputeMode>, Option<&ComputePlacement>), Allow<Disabled>>,
    mut compute: ResMut<ComputeWorld>,
) {
    let tables = compute.tables();
    if let Ok((data, mode, placement)) = jobs.get(insert.entity)
        && let Some(id) = tables.find_or_add(TypeId::of::<C>(), insert.entity, data)
        && let (rows, rules, plans) = tables.table_mut(id).parts()
        && let Some(job) = rows.get_mut(id)
    {
        // A call for results at once must know what this job is going to write, and when.
        (job.mode, job.placement) = (mode.copied().unwrap_or_default(), placement.copied());
        if !rules.layout.shared.is_empty() {
            plans.replan(job, data, rules.layout, &mut Passes::default());
        }
    }
}

fn note_mode(
    insert: On<Insert, ComputeMode>,
    modes: Query<&ComputeMode>,
    mut compute: ResMut<ComputeWorld>,
) {
    if let Ok(&mode) = modes.get(insert.entity) {
        compute
            .tables()
            .each_job_on(insert.entity, |job| job.mode = mode);
    }
}

fn note_placement(
    insert: On<Insert, ComputePlacement>,
    placements: Query<&ComputePlacement>,
    mut compute: ResMut<ComputeWorld>,
) {
    let placement = placements.get(insert.entity).ok().copied();
    compute
        .tables()
        .each_job_on(insert.entity, |job| job.placement = placement);
}

fn forget_placement(remove: On<Remove, ComputePlacement>, mut compute: ResMut<ComputeWorld>) {
    compute
        .tables()
        .each_job_on(remove.entity, |job| job.placement = None);
}

fn remove_job<C: Compute>(discard: On<Discard, C>, mut compute: ResMut<ComputeWorld>) {
    let (tables, job_type, entity) = (compute.tables(), TypeId::of::<C>(), discard.entity);
    let Some(table) = tables
        .find(job_type, entity)
        .map(|job| job.id)
        .map(|id| tables.table_mut(id))
    else {
        return;
    };
    // `resource_scope` removes a resource and puts it back, which must not cost it its state. So a
    // removed resource is only forgotten if extract finds it still gone.
    let after = discard.trigger().new_archetype;
    if after
        .is_some_and(|after| after.contains(IS_RESOURCE) && !after.contains(table.typed.component))
    {
        table.rows.wake(entity);
    } else {
        tables.remove(job_type, entity);
    }
}

/// Bevy moves very old ticks forward. Ours must move with them, or that would look like an edit.
fn age_ticks(check: On<CheckChangeTicks>, mut compute: ResMut<ComputeWorld>) {
    for table in &mut compute.tables().tables {
        table.rows.wake_where(|job| {
            job.seen
                .iter_mut()
                .for_each(|seen| _ = seen.check_tick(*check));
            false
        });
    }
}
