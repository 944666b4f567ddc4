//! The work that all three contenders do, and how it is timed and checked.
//!
//! Every frame each job's input changes, goes to the GPU, becomes `x * 3 + 1`, and comes back.

use std::{
    fmt,
    time::{Duration, Instant},
};

pub struct Workload {
    pub name: &'static str,
    pub jobs: usize,
    words: usize,
    ragged: bool,
}

impl Workload {
    pub const fn new(name: &'static str, jobs: usize, words: usize) -> Self {
        Self {
            name,
            jobs,
            words,
            ragged: false,
        }
    }

    /// Each job gets a random length up to the full one.
    pub const fn ragged(self) -> Self {
        Self {
            ragged: true,
            ..self
        }
    }

    pub fn inputs(&self) -> impl Iterator<Item = Vec<u32>> {
        let mut rng = fastrand::Rng::new();
        (0..self.jobs).map(move |_| {
            let len = if self.ragged {
                rng.usize(1..=self.words)
            } else {
                self.words
            };
            (0..len).map(|_| rng.u32(..)).collect()
        })
    }
}

/// The kernel as it is written by hand: in place, guarded, and folded past 65,535 workgroups.
pub const HAND_WRITTEN: &str = "
    @group(0) @binding(0) var<storage, read_write> data: array<u32>;
    @compute @workgroup_size(256)
    fn main(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) grid: vec3u) {
        let i = id.y * grid.x * 256u + id.x;
        if i < arrayLength(&data) { data[i] = data[i] * 3u + 1u; }
    }";

pub fn dispatch_hand_written(pass: &mut wgpu::ComputePass, bytes: u64) {
    let workgroups = bytes.div_ceil(4 * 256) as u32;
    let rows = workgroups.div_ceil(65_535);
    pass.dispatch_workgroups(workgroups.div_ceil(rows), rows, 1);
}

fn kernel(x: u32) -> u32 {
    x.wrapping_mul(3).wrapping_add(1)
}

/// Changes an input by writing the frame's number at both of its ends.
pub fn stamp(input: &mut [u32], frame: u32) {
    let last = input.len() - 1;
    (input[0], input[last]) = (frame, frame);
}

/// How many frames before `frame` the input of this output was stamped. `None` before any result.
pub fn delay(output: &[u32], frame: u32) -> Option<u32> {
    let (&first, &last) = output.first().zip(output.last())?;
    assert!(
        first == last && first % 3 == 1,
        "{first} and {last} are not results of one stamp"
    );
    Some(frame - first / 3)
}

/// Checks all of an output but its stamps.
pub fn verify(input: &[u32], output: &[u32]) {
    assert_eq!(input.len(), output.len(), "a result has the wrong length");
    let mut inner = (1..input.len() - 1).map(|i| (input[i], output[i]));
    assert!(inner.all(|(x, y)| y == kernel(x)), "a result is wrong");
}

pub struct Timing {
    pub ms: f64,
    pub delay: u32,
}

impl Timing {
    pub fn at_once(ms: f64) -> Self {
        Self { ms, delay: 0 }
    }
}

impl fmt::Display for Timing {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:.3} ({})", self.ms, self.delay)
    }
}

/// The milliseconds that a frame takes: the median of five rounds' means, after a warm-up.
/// Frames run back to back, so that no GPU work is done off the clock.
pub fn time(mut frame: impl FnMut()) -> f64 {
    (0..5).for_each(|_| frame());
    let mut rounds = [0.0; 5].map(|_| {
        let (start, mut frames) = (Instant::now(), 0);
        while start.elapsed() < Duration::from_millis(300) {
            frame();
            frames += 1;
        }
        start.elapsed().as_secs_f64() * 1e3 / f64::from(frames)
    });
    rounds.sort_by(f64::total_cmp);
    rounds[2]
}
