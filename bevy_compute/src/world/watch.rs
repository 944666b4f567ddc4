//! Keeps the tables in step with the app's world: jobs that come, go and change.

use bevy::{
    ecs::{
        change_detection::{CheckChangeTicks, Tick},
        resource::IS_RESOURCE,
        world::DeferredWorld,
    },
    prelude::*,
};

use super::{
    ComputeWorld,
    loose::Bare,
    tables::Tables,
    typed::{FindChanged, Typed, find_changed},
    unregistered::Lookout,
};
use crate::{
    Compute, ComputeMode, ComputePlacement, Passes,
    declare::{job::FieldInfo, layout::job_name},
    shader::Defaults,
};

#[derive(Resource)]
struct Watches {
    jobs: Vec<(Typed, FindChanged)>,
    modes: FindChanged,
    lost_their_mode: Vec<Entity>,
    lookout: Lookout,
    last_look: Tick,
    /// The jobs that came or went while the Compute World was out of the app's, in a `resource_scope`.
    missed: Vec<(Typed, Entity)>,
    /// Kept for its memory.
    changed: Vec<Entity>,
}

pub(super) fn install(world: &mut World) {
    let (modes, last_look) = (
        find_changed::<ComputeMode>(world),
        world.increment_change_tick(),
    );
    world.insert_resource(Watches {
        jobs: Vec::new(),
        modes,
        lost_their_mode: Vec::new(),
        lookout: Lookout::default(),
        last_look,
        missed: Vec::new(),
        changed: Vec::new(),
    });
    add_job_type::<Bare>(world);
    world.add_observer(age_ticks);
    world.add_observer(note_mode);
    world.add_observer(forget_mode);
    world.add_observer(note_placement);
    world.add_observer(forget_placement);
}

/// Does nothing if `C` is already registered.
pub(crate) fn add_job_type<C: Compute>(world: &mut World) {
    let typed = Typed::of::<C>(world.register_component::<C>());
    add_type(
        world,
        typed,
        job_name::<C>(),
        Defaults::of::<C>,
        C::describe,
        find_changed::<C>,
    );
}

fn add_type(
    world: &mut World,
    typed: Typed,
    name: String,
    defaults: fn() -> Defaults,
    fields: fn() -> Vec<FieldInfo>,
    find_changed: fn(&mut World) -> FindChanged,
) {
    let tables = world.resource_mut::<ComputeWorld>().into_inner().tables();
    if tables.types.contains_key(&typed.id) {
        return;
    }
    tables.add_type(typed, name, defaults(), fields());
    let find_changed = find_changed(world);
    world
        .resource_mut::<Watches>()
        .jobs
        .push((typed, find_changed));
    let on_insert = move |insert: On<Insert>, mut world: DeferredWorld| {
        add_job(&mut world, &typed, insert.entity)
    };
    let on_discard = move |discard: On<Discard>,
                           compute: Option<ResMut<ComputeWorld>>,
                           mut watches: ResMut<Watches>| match compute {
        Some(mut compute) => remove_job(compute.tables(), &typed, discard),
        None => watches.missed.push((typed, discard.entity)),
    };
    for observer in [Observer::new(on_insert), Observer::new(on_discard)] {
        world.spawn(observer.with_component(typed.component));
    }
    // Jobs can be older than their plugin.
    let holders = world
        .archetypes()
        .iter()
        .filter(|archetype| archetype.contains(typed.component));
    let older: Vec<_> = holders
        .flat_map(|archetype| archetype.entities())
        .map(|entity| entity.id())
        .collect();
    older
        .into_iter()
        .for_each(|entity| add_job(&mut world.into(), &typed, entity));
}

/// Forgets a job at once, even a resource.
#[cfg(not(target_arch = "wasm32"))]
pub(crate) fn forget_job<C: Compute>(world: &mut World, entity: Entity) {
    world
        .resource_mut::<ComputeWorld>()
        .tables()
        .remove(std::any::TypeId::of::<C>(), entity);
}

/// Wakes the jobs whose component or mode has changed since the last call.
pub(super) fn wake_changed(world: &mut World) {
    let _span = info_span!("find changes").entered();
    for (typed, entity) in std::mem::take(&mut world.resource_mut::<Watches>().missed) {
        world
            .resource_mut::<ComputeWorld>()
            .tables()
            .remove(typed.id, entity);
        add_job(&mut world.into(), &typed, entity);
    }
    world.resource_scope(|world, watches: Mut<Watches>| {
        let Watches {
            jobs,
            modes,
            lost_their_mode,
            lookout,
            last_look,
            changed,
            ..
        } = watches.into_inner();
        world.last_change_tick_scope(*last_look, |world| {
            with_tables(&mut world.into(), |world, tables| {
                for (typed, find_changed) in jobs {
                    find_changed(world, changed);
                    wake(world, tables, typed, changed);
                    changed.clear();
                }
                lookout.look(world, tables);
                modes(world, changed);
                changed
                    .drain(..)
                    .chain(lost_their_mode.drain(..))
                    .for_each(|entity| tables.wake_jobs_on(entity));
            });
        });
        *last_look = world.increment_change_tick();
    });
}

fn wake(world: &World, tables: &mut Tables, typed: &Typed, changed: &[Entity]) {
    // An edit can change a job's signature. Heirs are revived before jobs are looked at, and must know
    // if their producer was edited.
    if typed.has_signatures || !tables.heirs.is_empty() {
        for &entity in changed {
            if let Some((data, tick)) = world.get_entity(entity).ok().and_then(typed.get)
                && let Some(id) = tables.find_or_add(typed.id, entity, data)
            {
                tables
                    .job_mut(id)
                    .into_iter()
                    .for_each(|job| job.notice(tick));
                tables.table_mut(id).rows.wake_job(id);
            }
        }
    } else if let Some(index) = changed
        .first()
        .and_then(|&first| tables.types.get(&typed.id)?.table_of(first))
    {
        let rows = &mut tables.tables[index].rows;
        changed.iter().for_each(|&entity| rows.wake(entity));
    }
}

/// Takes the tables out, so that the world can be read beside them.
fn with_tables(world: &mut DeferredWorld, work: impl FnOnce(&World, &mut Tables)) {
    let mut tables = std::mem::take(world.resource_mut::<ComputeWorld>().tables());
    work(world, &mut tables);
    *world.resource_mut::<ComputeWorld>().tables() = tables;
}

fn add_job(world: &mut DeferredWorld, typed: &Typed, entity: Entity) {
    if !world.contains_resource::<ComputeWorld>() {
        return world
            .resource_mut::<Watches>()
            .missed
            .push((*typed, entity));
    }
    with_tables(world, |world, tables| {
        if let Ok(holder) = world.get_entity(entity)
            && let Some((data, _)) = (typed.get)(holder)
            && let Some(id) = tables.find_or_add(typed.id, entity, data)
            && let (rows, rules, plans) = tables.table_mut(id).parts()
            && let Some(job) = rows.get_mut(id)
        {
            // A call for results at once must know what this job is going to write, and when.
            (job.mode, job.placement) = (
                holder.get().copied().unwrap_or_default(),
                holder.get().copied(),
            );
            if !rules.layout.shared.is_empty() {
                plans.replan(job, data, rules.layout, &mut Passes::default());
            }
        }
    });
}

fn remove_job(tables: &mut Tables, typed: &Typed, discard: On<Discard>) {
    // `resource_scope` removes a resource and puts it back, which must not cost it its state. So a
    // removed resource is only forgotten if extract finds it still gone.
    let after = discard.trigger().new_archetype;
    if after.is_some_and(|after| after.contains(IS_RESOURCE) && !after.contains(typed.component)) {
        tables.wake_jobs_on(discard.entity);
    } else {
        tables.remove(typed.id, discard.entity);
    }
}

fn forget_mode(remove: On<Remove, ComputeMode>, mut watches: ResMut<Watches>) {
    watches.lost_their_mode.push(remove.entity);
}

fn note_mode(
    insert: On<Insert, ComputeMode>,
    modes: Query<&ComputeMode>,
    mut compute: If<ResMut<ComputeWorld>>,
) {
    if let Ok(&mode) = modes.get(insert.entity) {
        let (requests, tables) = (compute.tables().requests, compute.tables());
        tables.each_job_on(insert.entity, |job| job.set_mode(mode, requests));
    }
}

fn note_placement(
    insert: On<Insert, ComputePlacement>,
    placements: Query<&ComputePlacement>,
    mut compute: If<ResMut<ComputeWorld>>,
) {
    let placement = placements.get(insert.entity).ok().copied();
    compute
        .tables()
        .each_job_on(insert.entity, |job| job.placement = placement);
}

fn forget_placement(remove: On<Remove, ComputePlacement>, mut compute: If<ResMut<ComputeWorld>>) {
    compute
        .tables()
        .each_job_on(remove.entity, |job| job.placement = None);
}

/// Bevy moves very old ticks forward. Ours must move with them, or that would look like an edit.
fn age_ticks(
    check: On<CheckChangeTicks>,
    mut compute: If<ResMut<ComputeWorld>>,
    mut watches: ResMut<Watches>,
) {
    watches.last_look.check_tick(*check);
    for table in &mut compute.tables().tables {
        table.rows.wake_where(|job| {
            job.seen
                .iter_mut()
                .for_each(|seen| _ = seen.check_tick(*check));
            false
        });
    }
}
