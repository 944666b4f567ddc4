//! Removing frees everything, and a steady frame allocates nothing.

use bevy::prelude::*;
use bevy_compute::prelude::*;

use crate::support::{Add, Particles, Rig, add, particles};

/// Longer than the runtime keeps memory that it does not need.
const LONG_ENOUGH: usize = 70;

#[test]
fn removing_a_job_in_flight_is_silent_and_frees_its_memory() {
    for delivery in [ComputeDelivery::NextFrame, ComputeDelivery::WhenReady] {
        let mut rig = Rig::<Add>::ready();
        let jobs = [10, 10, 3_000_000, 3_000_000].map(|len| rig.spawn((add(1, 0..len), delivery)));
        rig.frames(1);
        assert!(rig.stats().bytes_held > 24_000_000);

        for pair in jobs.chunks(2) {
            rig.request(pair[0]);
            rig.world().despawn(pair[0]);
            rig.world().entity_mut(pair[1]).remove::<Add>();
        }
        rig.update_until(|world| (world.resource::<ComputeStats>().bytes_held == 0).then_some(()))
            .unwrap();
        assert_eq!(rig.frames(1), []);
    }
}

#[test]
fn memory_comes_back_after_a_peak_and_survivors_keep_their_state() {
    let mut rig = Rig::<Particles>::ready();
    let jobs: Vec<_> = (0..2000)
        .map(|i| rig.spawn(particles(1, vec![i; 1000])))
        .collect();
    rig.frames(2);
    let peak = rig.stats().bytes_held;
    let survivors = [3, 1500].map(|i| jobs[i]);
    for job in jobs.into_iter().filter(|job| !survivors.contains(job)) {
        rig.world().despawn(job);
    }
    rig.frames(LONG_ENOUGH);
    assert!(
        rig.stats().bytes_held < peak / 100,
        "{} of {peak} bytes are held",
        rig.stats().bytes_held
    );

    survivors
        .into_iter()
        .for_each(|job| rig.edit(job).speed = 10);
    rig.frames(2);
    assert_eq!(survivors.map(|job| rig.job(job).first), [14, 1511]);
}

#[test]
fn a_steady_frame_creates_no_gpu_object() {
    let mut rig = Rig::<Add>::ready_with(default(), |app| {
        app.add_systems(Update, |mut jobs: Query<&mut Add>| {
            jobs.iter_mut().for_each(|mut job| job.data[0] += 1)
        });
    });
    let jobs = [5, 500, 50_000, 1_100_000].map(|len| rig.spawn(add(1, vec![0; len])));
    rig.frames(5);
    let created = rig.stats().objects_created;
    (0..LONG_ENOUGH).for_each(|_| _ = rig.frames(1));
    assert_eq!(rig.stats().objects_created, created);
    assert_eq!(
        jobs.map(|job| rig.job(job).data[1]),
        [LONG_ENOUGH as u32 + 4; 4]
    );
}

/// Such an edit goes to staging memory before its run is described.
#[test]
fn a_large_edit_whose_run_is_refused_holds_no_memory_and_is_not_lost() {
    #[derive(Component, AsComputeBindGroup)]
    struct Large(#[uniform(0)] u32, #[storage(1, staging)] Vec<u32>, bool);
    impl Compute for Large {
        fn compute_shader() -> bevy::shader::ShaderRef {
            wgsl!(crate::support::ADD)
        }

        fn passes(&self, passes: &mut Passes) {
            passes.repeat(if self.2 { u32::MAX } else { 1 }, |passes| {
                _ = passes.run_main()
            });
        }
    }

    let mut bench = crate::support::Bench::new();
    let job = bench.spawn(Large(1, vec![0; 2 << 20], false), ());
    bench.until(job, |job: &Large| job.1[0] == 1);
    bench.frames(70);
    let idle = bench.stats().bytes_held;
    for edit in 1..=5 {
        let mut job = bench.edit::<Large>(job);
        (job.1[0], job.2) = (100 * edit, edit == 5);
        assert_eq!(bench.failures_after(2).len(), usize::from(edit == 5));
    }
    bench.frames(70);
    assert_eq!(bench.stats().bytes_held, idle);

    bench.edit::<Large>(job).2 = false;
    bench.frames(2);
    assert_eq!(bench.get::<Large>(job).1[..2], [501, 6]);
}
