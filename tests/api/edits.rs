//! Results are not edits, state stays on the GPU, and an edit is never lost.

use bevy::prelude::*;
use bevy_compute::prelude::*;

use crate::support::{Add, Particles, Rig, Seen::*, add, particles};

#[test]
fn results_trip_change_detection_but_cause_no_run_or_upload() {
    #[derive(Resource, Default)]
    struct Changes(u32);

    let mut rig = Rig::<Add>::ready_with(default(), |app| {
        let count = |changed: Query<(), Changed<Add>>, mut changes: ResMut<Changes>| {
            changes.0 += changed.count() as u32
        };
        app.init_resource::<Changes>().add_systems(Update, count);
    });
    let job = rig.spawn(add(1, 0..100));
    rig.frames(1);
    let sent = rig.stats();
    assert_eq!(rig.frames(10), [Done(add(1, 1..101))]);
    assert_eq!(rig.world().resource::<Changes>().0, 2);
    let work = |stats: ComputeStats| {
        (
            stats.runs,
            stats.submits,
            stats.bytes_uploaded,
            stats.bytes_downloaded,
            stats.objects_created,
        )
    };
    assert_eq!(work(rig.stats()), work(sent));

    rig.edit(job).step = 2;
    assert_eq!(rig.frames(2), [Done(add(2, 3..103))]);
    assert_eq!(rig.stats().bytes_uploaded, sent.bytes_uploaded + 4);
}

#[test]
fn a_million_particles_stay_on_the_gpu_while_a_uniform_changes() {
    let mut rig = Rig::<Particles>::ready();
    let job = rig.spawn((particles(1, 7..1_000_007), ComputeMode::EveryFrame));
    rig.app.update();
    let uploaded = rig.stats().bytes_uploaded;
    for speed in 2..=10 {
        rig.edit(job).speed = speed;
        rig.app.update();
    }
    rig.world().entity_mut(job).insert(ComputeMode::Manual);
    rig.app.update();
    assert_eq!(rig.job(job).first, 7 + 55);
    assert_eq!(rig.stats().bytes_uploaded - uploaded, 9 * 4);
    assert!(
        crate::reads::read_positions(&mut rig, job, None)
            .unwrap()
            .into_iter()
            .eq(62..1_000_062)
    );
}

#[test]
fn an_edit_replaces_that_field_whole_and_no_other() {
    let mut rig = Rig::<Particles>::ready();
    let job = rig.spawn(particles(10, [0, 0]));
    rig.frames(2);

    rig.edit(job).note = "not bound";
    rig.frames(2);
    assert_eq!(rig.job(job).first, 20);

    rig.edit(job).positions[1] = 5;
    rig.frames(2);
    assert_eq!(
        crate::reads::read_positions(&mut rig, job, None).unwrap(),
        [10, 15]
    );
}

#[test]
fn an_edit_deep_in_a_large_field_is_seen() {
    let mut rig = Rig::<Add>::ready();
    let job = rig.spawn(add(0, vec![1; 300_000]));
    rig.frames(2);
    for (from, to) in [(0, 299_999), (65_535, 65_536), (10, 10 + 65_536)] {
        rig.edit(job).data[from] += 1;
        rig.frames(2);
        rig.edit(job).data.swap(from, to);
        let expected = rig.job(job).clone();
        assert!(rig.frames(2) == [Done(expected)]);
    }
}

#[test]
fn inserting_again_starts_afresh() {
    let mut rig = Rig::<Particles>::ready();
    let job = rig.spawn(particles(10, [0]));
    rig.frames(2);
    rig.world().entity_mut(job).insert(particles(10, [0]));
    assert_eq!(
        rig.frames(3),
        [Done(Particles {
            first: 10,
            ..particles(10, [0])
        })]
    );
}

#[test]
fn an_edit_after_the_send_is_kept_and_the_event_has_the_result() {
    #[derive(Resource, Default)]
    struct Results(Vec<Vec<u32>>);

    let mut rig = Rig::<Add>::ready();
    rig.world().init_resource::<Results>();
    rig.world().add_observer(
        |run: On<Computed<Add>>, job: Single<&Add>, mut results: ResMut<Results>| {
            results.0.push(run.result(&job, Add::DATA).clone());
        },
    );
    let job = rig.spawn(add(1, [1, 2]));
    rig.frames(1);
    rig.edit(job).data = vec![100];

    assert_eq!(
        rig.frames(4),
        [Outdated(add(1, [100])), Done(add(1, [101]))]
    );
    assert_eq!(rig.world().resource::<Results>().0, [vec![2, 3], vec![101]]);
}

#[test]
fn editing_a_uniform_after_the_send_still_lets_the_result_in() {
    let mut rig = Rig::<Add>::ready();
    let job = rig.spawn(add(1, [0]));
    rig.frames(1);
    rig.edit(job).step = 10;
    assert_eq!(rig.frames(4), [Outdated(add(10, [1])), Done(add(10, [11]))]);
}

#[test]
fn an_earlier_request_does_not_overwrite_the_edit_of_a_later_one() {
    let mut rig = Rig::<Add>::ready();
    let job = rig.spawn((add(1, [0]), ComputeMode::Manual));
    rig.request(job);
    rig.edit(job).data = vec![50];
    rig.request(job);
    rig.request(job);
    assert_eq!(
        rig.frames(2),
        [
            Outdated(add(1, [50])),
            Done(add(1, [51])),
            Done(add(1, [52]))
        ]
    );
}

#[test]
fn an_observer_s_edit_runs_the_job_again() {
    // Requested runs after a job's first in a frame are delivered by another route.
    for requests in [0, 2] {
        let mut test = crate::support::start();
        test.prepare::<Add>().unwrap();
        let world = test.app.world_mut();
        world.add_observer(move |_: On<Computed<Add>>, mut job: Single<&mut Add>| {
            if job.data[0] == requests + 1 {
                job.data = vec![100];
            }
        });
        let mut job = world.spawn(add(1, [0]));
        (0..requests).for_each(|_| _ = job.request_run::<Add>());
        let job = job.id();
        (0..6).for_each(|_| test.app.update());
        assert_eq!(test.app.world().get::<Add>(job).unwrap().data, [101]);
    }
}

#[test]
fn an_old_run_never_lands_in_a_component_that_an_observer_inserted() {
    let mut rig = Rig::<Add>::ready();
    rig.world().add_observer(
        |run: On<Computed<Add>>, job: Single<&Add>, mut commands: Commands| {
            if job.step == 1 {
                commands
                    .entity(run.entity)
                    .insert((add(7, [1000]), ComputeMode::OnChange));
            }
        },
    );
    let job = rig.spawn((add(1, [0]), ComputeMode::Manual));
    (0..3).for_each(|_| rig.request(job));
    assert_eq!(rig.frames(6), [Done(add(1, [1])), Done(add(7, [1007]))]);
}

#[test]
fn an_observer_can_edit_or_despawn_jobs_whose_events_are_still_to_come() {
    let mut rig = Rig::<Add>::ready();
    let [first, edited, despawned, last] = [1, 2, 3, 4].map(|step| rig.spawn(add(step, [0])));
    rig.world().entity_mut(first).observe(
        move |_: On<Computed<Add>>, mut jobs: Query<&mut Add>, mut commands: Commands| {
            jobs.get_mut(edited).unwrap().data = vec![50];
            commands.entity(despawned).despawn();
        },
    );
    assert_eq!(
        rig.events_after(5),
        [
            (first, Done(add(1, [1]))),
            (edited, Outdated(add(2, [50]))),
            (last, Done(add(4, [4]))),
            (edited, Done(add(2, [52])))
        ]
    );
}

#[test]
fn a_field_that_shrinks_behind_change_detection_is_sent_at_its_new_length() {
    let mut rig = Rig::<Add>::ready();
    let job = rig.spawn((add(1, [0]), ComputeMode::Manual));
    rig.request(job);
    rig.frames(1);
    rig.edit(job).data = vec![5; 1000];
    rig.frames(1);
    rig.edit(job).bypass_change_detection().data.truncate(2);
    rig.world().entity_mut(job).insert(ComputeMode::OnChange);
    assert_eq!(rig.frames(2), [Done(add(1, [6, 6]))]);
}

/// Such a field is hashed and staged in one go, before it is known whether it was edited.
#[test]
fn a_large_field_that_is_often_edited_is_sent_when_it_is_and_not_otherwise() {
    #[derive(Component, AsComputeBindGroup)]
    struct Large {
        #[uniform(0)]
        step: u32,
        /// Its stride is no multiple of what wgpu maps by.
        #[storage(1)]
        state: Vec<[u32; 3]>,
        #[storage(2, read_only)]
        converted: Vec<UVec3>,
        #[storage(3, staging, len = state, dispatch)]
        sums: Vec<u32>,
    }
    crate::support::shader!(
        Large,
        "@group(0) @binding(0) var<uniform> step: u32;
         @group(0) @binding(1) var<storage, read_write> state: array<array<u32, 3>>;
         @group(0) @binding(2) var<storage, read> converted: array<vec3u>;
         @group(0) @binding(3) var<storage, read_write> sums: array<u32>;
         @compute @workgroup_size(64)
         fn main(@builtin(global_invocation_id) id: vec3u) {
             state[id.x][2] += step;
             sums[id.x] = state[id.x][2] + converted[id.x].y;
         }"
    );

    const LEN: u32 = 400_001;
    let mut bench = crate::support::Bench::new();
    let jobs = [0, 1].map(|first| {
        let job = Large {
            step: 0,
            state: (0..LEN).map(|i| [0, 0, first + i]).collect(),
            converted: (0..LEN).map(|i| UVec3::Y * 7 * i).collect(),
            sums: Vec::new(),
        };
        bench.spawn(job, ())
    });
    bench.frames(2);
    let mut added = 0;
    for (step, is_edited) in (1..).zip([1, 1, 1, 1, 1, 0, 0, 1, 1, 1, 1, 0].map(|n| n == 1)) {
        let uploaded = bench.stats().bytes_uploaded;
        for job in jobs {
            let mut job = bench.edit::<Large>(job);
            job.step = step;
            if is_edited {
                job.state[30_011 * step as usize][2] += 1;
                job.converted[LEN as usize - 1].y += 1;
            }
        }
        added = step + if is_edited { 0 } else { added };
        bench.frames(2);
        let each = 4 + u64::from(is_edited) * u64::from(LEN) * (12 + 16);
        assert_eq!(bench.stats().bytes_uploaded - uploaded, 2 * each);
        for job in jobs {
            let job = bench.get::<Large>(job);
            let right = job
                .state
                .iter()
                .zip(&job.converted)
                .map(|(a, b)| a[2] + added + b.y);
            assert!(right.eq(job.sums.iter().copied()), "after step {step}");
        }
    }
}

#[test]
fn an_edit_is_seen_among_idle_jobs_in_either_kind_of_storage() {
    #[derive(Component, AsComputeBindGroup)]
    #[component(storage = "SparseSet")]
    struct Sparse(#[uniform(0)] u32, #[storage(1, staging)] Vec<u32>);
    crate::support::shader!(Sparse, crate::support::ADD);

    let mut bench = crate::support::Bench::new();
    bench.prepare::<Sparse>().unwrap();
    bench.prepare::<Add>().unwrap();
    let jobs: Vec<_> = bench
        .world()
        .spawn_batch((0..200).map(|_| (add(1, [0]), Sparse(1, vec![0]))))
        .collect();
    bench.frames(3);
    let is_edited = |n: usize| n == 3 || (64..130).contains(&n) || n == 199;
    for (_, &job) in jobs.iter().enumerate().filter(|&(n, _)| is_edited(n)) {
        (bench.edit::<Add>(job).step, bench.edit::<Sparse>(job).0) = (10, 20);
    }
    bench.frames(3);
    for (n, &job) in jobs.iter().enumerate() {
        let seen = [bench.get::<Add>(job).data[0], bench.get::<Sparse>(job).1[0]];
        assert_eq!(
            seen,
            if is_edited(n) { [11, 21] } else { [1, 1] },
            "job {n}"
        );
    }
}
