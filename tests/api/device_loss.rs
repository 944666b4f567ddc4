//! A lost device fails what is pending, and jobs resume if Bevy recovers.

use bevy::{
    prelude::*,
    render::{
        error_handler::{RenderErrorHandler, RenderErrorPolicy},
        renderer::RenderDevice,
        settings::WgpuSettings,
    },
};
use bevy_compute::prelude::*;

use crate::support::{ADD, Add, Particles, Rig, Seen::*, add, particles};

/// Bevy hears of a destroyed device at the first poll after.
pub fn destroy_device(world: &World) {
    let device = world.resource::<RenderDevice>().wgpu_device();
    device.destroy();
    device.poll(wgpu::PollType::wait_indefinitely()).unwrap();
}

pub fn recovering(app: &mut App) {
    app.insert_resource(RenderErrorHandler(|_, _, _| {
        RenderErrorPolicy::Recover(WgpuSettings::default().into())
    }));
}

#[test]
fn every_pending_run_fails_and_nothing_waits() {
    let mut rig = Rig::<Add>::ready_with(default(), |app| {
        app.insert_resource(RenderErrorHandler(|_, _, _| {
            RenderErrorPolicy::StopRendering
        }));
    });
    rig.spawn((add(1, [0]), ComputeMode::EveryFrame));
    let queued = rig.spawn((add(1, [0]), ComputeMode::Manual, ComputeDelivery::WhenReady));
    (0..6).for_each(|_| rig.request(queued));
    rig.frames(1);
    destroy_device(rig.world());

    assert_eq!(
        rig.frames(10),
        [(); 7].map(|()| Failed(ComputeError::DeviceLost))
    );
    assert_eq!(rig.job(queued), &add(1, [0]));
    rig.spawn(add(1, [0]));
    assert_eq!(rig.frames(3), [Failed(ComputeError::DeviceLost)]);
}

#[test]
fn jobs_resume_from_what_rust_holds() {
    let mut rig = Rig::<Add>::ready_with(default(), recovering);
    let idle = rig.spawn(add(1, [10]));
    let interrupted = rig.spawn(add(1, [20]));
    rig.frames(2);
    rig.edit(interrupted).step = 5;
    rig.frames(1);
    destroy_device(rig.world());

    assert_eq!(
        rig.wait_for(2),
        [Failed(ComputeError::DeviceLost), Done(add(5, [26]))]
    );
    rig.edit(idle).step = 2;
    assert_eq!(rig.frames(2), [Done(add(2, [13]))]);
}

#[test]
fn a_job_whose_state_was_on_the_gpu_alone_stays_failed_until_inserted_again() {
    let mut rig = Rig::<Particles>::ready_with(default(), recovering);
    let job = rig.spawn(particles(1, [0]));
    rig.frames(2);
    destroy_device(rig.world());
    rig.update_until(|world| {
        (world
            .resource::<bevy_compute::ComputeWorld>()
            .is_ready::<Particles>()
            .is_err())
        .then_some(())
    })
    .unwrap();
    rig.update_until(|world| {
        (world
            .resource::<bevy_compute::ComputeWorld>()
            .is_ready::<Particles>()
            == Ok(true))
        .then_some(())
    })
    .unwrap();

    rig.edit(job).speed = 2;
    assert_eq!(
        rig.frames(3),
        [Failed(ComputeError::StateLost {
            job: "Particles".into()
        })]
    );
    rig.world().entity_mut(job).insert(particles(3, [0]));
    assert_eq!(
        rig.frames(3),
        [Done(Particles {
            first: 3,
            ..particles(3, [0])
        })]
    );
}

#[test]
fn a_once_pass_that_went_with_the_device_runs_again() {
    #[derive(Component, AsComputeBindGroup, Clone, Debug, PartialEq)]
    struct Once(#[uniform(0)] u32, #[storage(1, staging)] Vec<u32>);
    impl Compute for Once {
        fn compute_shader() -> bevy::shader::ShaderRef {
            wgsl!(ADD)
        }

        fn passes(&self, passes: &mut Passes) {
            passes.once("main");
        }
    }

    let mut rig = Rig::<Once>::ready_with(default(), recovering);
    // This one has the plan compiled, so that the next is sent in its first frame.
    rig.spawn(Once(1, vec![0]));
    rig.wait_for(1);
    rig.spawn(Once(2, vec![10]));
    rig.frames(1);
    destroy_device(rig.world());
    assert_eq!(
        rig.wait_for(2),
        [Failed(ComputeError::DeviceLost), Done(Once(2, vec![12]))]
    );
}
