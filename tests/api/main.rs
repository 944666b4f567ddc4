//! Tests of the public API, on a real adapter. Each module is one behaviour.

mod bounds;
mod compile_errors;
mod delivery;
mod derive;
mod device_loss;
mod edits;
mod failures;
mod fusion;
mod harness;
mod item_counts;
mod layouts;
mod memory;
mod mismatches;
mod modes;
mod reads;
mod resources;
mod shaders;
mod support;
