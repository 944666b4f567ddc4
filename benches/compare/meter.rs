//! How time and memory are measured.

use std::{
    sync::LazyLock,
    time::{Duration, Instant},
};

use crate::{heap, phases};

static ROUND: LazyLock<Duration> =
    LazyLock::new(|| Duration::from_millis(if crate::has_flag("--quick") { 40 } else { 200 }));

#[derive(Clone, Copy)]
pub struct Figures {
    pub ms: f64,
    /// The frames from a change to its result.
    pub delay: u32,
    pub heap_bytes: u64,
    pub gpu_bytes: u64,
}

/// Memory counts from when this is made.
pub struct Meter(wgpu::Device);

impl Meter {
    pub fn start(device: &wgpu::Device) -> Self {
        heap::start_counting();
        Self(device.clone())
    }

    /// The time is the median of five rounds' means, and memory is the peak up to the first round.
    /// Frames run back to back, so that no GPU work is done off the clock.
    pub fn time(&self, mut frame: impl FnMut()) -> Figures {
        (0..4).for_each(|_| frame());
        let memory = self.stop(Duration::ZERO);
        phases::reset();
        let mut all_frames = 0;
        let mut rounds = [0.0; 5].map(|_| {
            let (start, mut frames) = (Instant::now(), 0);
            while start.elapsed() < *ROUND {
                frame();
                frames += 1;
            }
            all_frames += frames;
            start.elapsed().as_secs_f64() * 1e3 / f64::from(frames)
        });
        rounds.sort_by(f64::total_cmp);
        phases::print(all_frames, rounds[2]);
        Figures {
            ms: rounds[2],
            ..memory
        }
    }

    /// For something that was timed in another way.
    pub fn stop(&self, time: Duration) -> Figures {
        let heap_bytes = heap::stop_counting();
        let report = self.0.generate_allocator_report();
        Figures {
            ms: time.as_secs_f64() * 1e3,
            delay: 0,
            heap_bytes,
            gpu_bytes: report.map_or(0, |report| report.total_allocated_bytes),
        }
    }
}
