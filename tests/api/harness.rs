//! The test harness itself.

use std::time::Duration;

use bevy::{prelude::*, render::settings::WgpuSettings};
use bevy_compute::{TestOptions, prelude::*};

use crate::support::{Add, add, assert_mentions};

#[test]
fn a_shader_test_is_a_few_lines() -> Result {
    check_shader::<Add>()?;
    let job = ComputeTest::new()?.run(add(2, [1, 2]))?;
    assert_eq!(job.data, [3, 4]);
    Ok(())
}

#[test]
fn no_adapter_is_an_error_that_says_what_to_install() {
    let wgpu = WgpuSettings {
        backends: Some(wgpu::Backends::empty()),
        ..default()
    };
    let error = ComputeTest::with(TestOptions { wgpu, ..default() }, |_| {})
        .err()
        .unwrap();
    assert_mentions(
        &error.to_string(),
        &["no GPU adapter", "mesa-vulkan-drivers"],
    );
}

#[test]
fn waiting_ends() {
    let mut test = ComputeTest::new().unwrap();
    test.timeout = Duration::from_millis(10);
    assert_eq!(
        test.update_until(|_| None::<()>),
        Err(ComputeError::TimedOut {
            waited: test.timeout
        })
    );
}

#[test]
fn the_harness_runs_a_job_that_requires_another_mode_once() {
    #[derive(Component, AsComputeBindGroup, Debug, PartialEq)]
    #[require(ComputeMode::Manual)]
    struct OnRequest(#[uniform(0)] u32, #[storage(1, staging)] Vec<u32>);
    crate::support::shader!(OnRequest, crate::support::ADD);
    assert_eq!(
        ComputeTest::new().unwrap().run(OnRequest(1, vec![1])),
        Ok(OnRequest(1, vec![2]))
    );
}
