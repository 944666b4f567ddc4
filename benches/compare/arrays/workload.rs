//! How many jobs there are, what they do, and what their results must be.

use super::element::Element;
use crate::bare;

#[derive(Clone, Copy)]
pub struct Workload {
    pub jobs: usize,
    /// Each job's elements.
    pub len: usize,
    /// Whether each job has a random length up to that.
    pub is_ragged: bool,
    pub changes: Changes,
    /// How many times over a run does the arithmetic, in a dispatch each.
    pub passes: u32,
    /// Whether the app has a scene that keeps the GPU busy.
    pub has_scene: bool,
}

/// Which jobs have something new in each frame.
#[derive(Clone, Copy, PartialEq)]
pub enum Changes {
    All,
    /// So many, at random.
    Some(usize),
    /// So many are despawned, and as many new ones spawned.
    Respawn(usize),
}

impl Workload {
    pub const fn new(jobs: usize, len: usize) -> Self {
        Self {
            jobs,
            len,
            is_ragged: false,
            changes: Changes::All,
            passes: 1,
            has_scene: false,
        }
    }

    pub fn runs_in_a_frame(&self) -> usize {
        match self.changes {
            Changes::All => self.jobs,
            Changes::Some(count) | Changes::Respawn(count) => count,
        }
    }

    pub fn random_input<E: Element>(&self, rng: &mut fastrand::Rng) -> Vec<E> {
        let len = if self.is_ragged {
            rng.usize(1..=self.len)
        } else {
            self.len
        };
        (0..len).map(|_| E::from_seed(rng.u32(..))).collect()
    }

    pub fn result_of<E: Element>(&self, input: E) -> E {
        (0..self.passes).fold(input, |value, _| value.next())
    }

    /// Whether both ends of `output` come from an input that was [stamped](stamp) in `frame`.
    pub fn is_from<E: Element>(&self, output: &[E], frame: u32) -> bool {
        let right = Some(&self.result_of(E::from_seed(frame)));
        output.first() == right && output.last() == right
    }

    pub fn is_right<E: Element>(&self, input: &[E], output: &[E]) -> bool {
        input.len() == output.len()
            && input
                .iter()
                .zip(output)
                .all(|(&x, &y)| y == self.result_of(x))
    }
}

/// Changes an input by writing the frame's number at both of its ends.
pub fn stamp<E: Element>(input: &mut [E], frame: u32) {
    let last = input.len() - 1;
    (input[0], input[last]) = (E::from_seed(frame), E::from_seed(frame));
}

/// The kernel as it is written by hand, which works in place.
pub fn hand_written<E: Element>() -> String {
    let data = "@group(0) @binding(0) var<storage, read_write> data: array<Element>;";
    [
        E::WGSL,
        data,
        &bare::guarded("data", "data[i] = next(data[i]);"),
    ]
    .join("\n")
}
