//! Counts the primes up to a limit with a segmented sieve, one entity a segment, and no window.
//!
//! Usage: `primes [LIMIT]`

use std::{process::ExitCode, time::Instant};

use bevy::{
    app::ScheduleRunnerPlugin,
    log::{Level, LogPlugin},
    prelude::*,
    render::{RenderPlugin, renderer::RenderAdapterInfo},
    shader::{ShaderDefVal, ShaderRef},
    window::ExitCondition,
    winit::WinitPlugin,
};
use bevy_compute::prelude::*;

const DEFAULT_LIMIT: u32 = 10_000_000;
/// The numbers that one invocation sieves.
const BLOCK: u32 = 2048;
/// The numbers in one entity.
const SEGMENT: u32 = 256 * BLOCK;

#[derive(Component, AsComputeBindGroup)]
struct Segment {
    #[uniform(0)]
    first: u32,
    #[uniform(0)]
    last: u32,
    #[storage(1, read_only)]
    odd_primes: Vec<u32>,
    #[storage(2, staging, dispatch)]
    counts: Vec<u32>,
}

impl Compute for Segment {
    fn compute_shader() -> ShaderRef {
        "shaders/primes.wgsl".into()
    }

    fn shader_defs() -> Vec<ShaderDefVal> {
        vec![ShaderDefVal::UInt("BLOCK".into(), BLOCK)]
    }
}

#[derive(Resource)]
struct Sieve {
    limit: u32,
    started: Option<Instant>,
    segments_left: usize,
    primes: u32,
}

fn main() -> ExitCode {
    let limit = match parse_limit(&std::env::args().skip(1).collect::<Vec<_>>()) {
        Ok(limit) => limit,
        Err(message) => {
            eprintln!("primes: {message}\nusage: primes [LIMIT]");
            return ExitCode::from(2);
        }
    };

    let windowless = DefaultPlugins
        .set(WindowPlugin {
            primary_window: None,
            exit_condition: ExitCondition::DontExit,
            ..default()
        })
        .set(LogPlugin {
            level: Level::ERROR,
            ..default()
        })
        // Some drivers crash if the process exits while Bevy compiles its own pipelines in a task.
        .set(RenderPlugin {
            synchronous_pipeline_compilation: true,
            ..default()
        })
        .disable::<WinitPlugin>()
        .add(ScheduleRunnerPlugin::default());
    let exit = App::new()
        .add_plugins((windowless, ComputePlugin::<Segment>::default()))
        .insert_resource(Sieve {
            limit,
            started: None,
            segments_left: 0,
            primes: 0,
        })
        .add_systems(Update, spawn_segments)
        .add_observer(add_up)
        .add_observer(|_: On<ComputeFailed>, mut exit: MessageWriter<AppExit>| {
            exit.write(AppExit::error());
        })
        .run();
    if exit.is_success() {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    }
}

fn parse_limit(arguments: &[String]) -> Result<u32, String> {
    match arguments {
        [] => Ok(DEFAULT_LIMIT),
        [limit] => limit.parse().map_err(|_| {
            format!(
                "LIMIT must be a whole number from 0 to {}, not `{limit}`",
                u32::MAX
            )
        }),
        _ => Err(format!(
            "expected one argument, but got {}",
            arguments.len()
        )),
    }
}

/// Jobs can be spawned at any time. This waits for the shader only to leave it out of the timing.
fn spawn_segments(mut commands: Commands, mut sieve: ResMut<Sieve>, gpu: Gpu) {
    if sieve.started.is_some() || gpu.is_ready::<Segment>() == Ok(false) {
        return;
    }
    sieve.started = Some(Instant::now());

    let is_prime = |n: &u32| {
        (3..=n.isqrt())
            .step_by(2)
            .all(|divisor| !n.is_multiple_of(divisor))
    };
    let odd_primes: Vec<u32> = (3..=sieve.limit.isqrt())
        .step_by(2)
        .filter(is_prime)
        .collect();
    for first in (0..=sieve.limit).step_by(SEGMENT as usize) {
        let last = sieve.limit.min(first + (SEGMENT - 1));
        let needed = odd_primes.partition_point(|&prime| prime <= last.isqrt());
        commands.spawn(Segment {
            first,
            last,
            odd_primes: odd_primes[..needed].to_vec(),
            counts: vec![0; ((last - first) / BLOCK + 1) as usize],
        });
        sieve.segments_left += 1;
    }
}

fn add_up(
    done: On<Computed<Segment>>,
    segments: Query<&Segment>,
    mut sieve: ResMut<Sieve>,
    adapter: Res<RenderAdapterInfo>,
    mut exit: MessageWriter<AppExit>,
) -> Result {
    sieve.primes += segments.get(done.entity)?.counts.iter().sum::<u32>();
    sieve.segments_left -= 1;
    if let (0, Some(started)) = (sieve.segments_left, sieve.started) {
        println!("{}", sieve.primes);
        println!(
            "primes up to {}, on {}, in {:.1?}",
            sieve.limit,
            adapter.name,
            started.elapsed()
        );
        exit.write(AppExit::Success);
    }
    Ok(())
}
