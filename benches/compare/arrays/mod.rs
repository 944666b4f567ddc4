//! Jobs whose input changes, goes to the GPU, becomes `x * 3 + 1` and comes back, frame after frame.

pub mod element;
pub mod floor;
pub mod ours;
pub mod play;
mod scene;
pub mod stock;
pub mod workload;
