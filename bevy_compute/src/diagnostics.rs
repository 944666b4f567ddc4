//! Reports what jobs cost as Bevy diagnostics.

use std::{collections::BTreeMap, time::Duration};

use bevy::{
    diagnostic::{Diagnostic, DiagnosticMeasurement, DiagnosticPath, DiagnosticsStore},
    platform::time::Instant,
    prelude::*,
};

use crate::{ComputeStats, ComputeSystems, ComputeWorld, plugin::add_runtime};

/// Measures each frame's work, for Bevy's `LogDiagnosticsPlugin` or your own overlay.
///
/// | path | value |
/// | --- | --- |
/// | `compute/runs`, `compute/dispatches`, `compute/submits` | how many the frame had |
/// | `compute/uploaded`, `compute/downloaded` | its bytes |
/// | `compute/waiting` | the milliseconds that the CPU waited for the GPU |
/// | `compute/memory` | the bytes of GPU buffers that are held |
/// | `compute/gpu/Job`, `compute/gpu/Job/entry_point` | the GPU's milliseconds in the dispatches of a job type, and of one of its passes, in the frames that it ran |
///
/// GPU times need an adapter with timestamp queries. Each pass then has a compute pass of its own,
/// which costs some microseconds, and the first 2,048 of a submit are timed.
#[derive(Default)]
pub struct ComputeDiagnosticsPlugin;

impl Plugin for ComputeDiagnosticsPlugin {
    fn build(&self, app: &mut App) {
        add_runtime(app);
        app.init_resource::<DiagnosticsStore>().add_systems(
            PreUpdate,
            measure
                .in_set(ComputeSystems::Diagnose)
                .after(ComputeSystems::Inject),
        );
    }
}

fn measure(
    mut compute: ResMut<ComputeWorld>,
    mut store: ResMut<DiagnosticsStore>,
    mut last: Local<ComputeStats>,
) {
    let mut gpu_times = BTreeMap::<_, Duration>::new();
    for (pass, time) in compute
        .executor()
        .into_iter()
        .flat_map(|executor| executor.take_pass_times())
    {
        for path in [
            format!("gpu/{}", pass.job),
            format!("gpu/{}/{}", pass.job, pass.entry_point),
        ] {
            *gpu_times.entry(path).or_default() += time;
        }
    }
    let (now, time) = (compute.stats(), Instant::now());
    let before = std::mem::replace(&mut *last, now);
    let milliseconds = |time: Duration| time.as_secs_f64() * 1e3;
    let counts = [
        ("runs", now.runs - before.runs, ""),
        ("dispatches", now.dispatches - before.dispatches, ""),
        ("submits", now.submits - before.submits, ""),
        ("uploaded", now.bytes_uploaded - before.bytes_uploaded, " B"),
        (
            "downloaded",
            now.bytes_downloaded - before.bytes_downloaded,
            " B",
        ),
        ("memory", now.bytes_held, " B"),
    ];
    let times = gpu_times
        .iter()
        .map(|(name, &time)| (&**name, time))
        .chain([("waiting", now.waited - before.waited)]);
    let counts = counts.map(|(name, count, suffix)| (name, count as f64, suffix));
    for (name, value, suffix) in times
        .map(|(name, time)| (name, milliseconds(time), " ms"))
        .chain(counts)
    {
        let path = DiagnosticPath::new(format!("compute/{name}"));
        if store.get(&path).is_none() {
            store.add(Diagnostic::new(path.clone()).with_suffix(suffix));
        }
        if let Some(diagnostic) = store
            .get_mut(&path)
            .filter(|diagnostic| diagnostic.is_enabled)
        {
            diagnostic.add_measurement(DiagnosticMeasurement { time, value });
        }
    }
}
