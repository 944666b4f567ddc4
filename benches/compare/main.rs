//! Times bevy_compute beside stock Bevy and bare wgpu, and checks every result that it times.
//!
//! Usage: `cargo bench --bench compare [-- TEXT]` runs the rows whose name contains `TEXT`.

mod app;
mod floor;
mod ours;
mod stock;
mod workload;

use bevy::render::renderer::RenderAdapterInfo;

use crate::workload::{Timing, Workload};

const WORKLOADS: [Workload; 7] = [
    Workload::new("10,000 jobs of 1 KiB", 10_000, 256),
    Workload::new("1,000 jobs of 1 KiB", 1_000, 256),
    Workload::new("3,000 jobs of 4 B to 6 KiB", 3_000, 1_500).ragged(),
    Workload::new("100,000 jobs of 32 B", 100_000, 8),
    Workload::new("1 job of 64 MiB", 1, 16 << 20),
    Workload::new("1 job of 1 MiB", 1, 256 << 10),
    Workload::new("1 job of 4 KiB", 1, 1 << 10),
];

/// Stock Bevy takes minutes a frame for many more than this.
const MAX_STOCK_JOBS: usize = 10_000;

fn main() {
    let filter = std::env::args()
        .skip(1)
        .find(|argument| !argument.starts_with('-'));
    // Kept to the end, so that the driver stays loaded: NVIDIA's can only be loaded so many times.
    let first_app = app::start(false, |_| {});
    let adapter = first_app.world().resource::<RenderAdapterInfo>();
    let cores = bevy::tasks::available_parallelism();
    println!(
        "{} ({} {}), {cores} cores",
        adapter.name, adapter.driver, adapter.driver_info
    );
    let empty = at_its_best(|pipelined| {
        let mut app = app::start(pipelined, |_| {});
        Timing {
            ms: workload::time(|| app.update()),
            delay: 0,
        }
    });
    println!(
        "An empty frame takes {:.3} ms. Times are in ms, with frames of delay in brackets.\n",
        empty.ms
    );

    println!("| work | ours | stock | floor | stock / ours | ours / floor |");
    println!("| --- | --- | --- | --- | --- | --- |");
    for work in WORKLOADS
        .iter()
        .filter(|work| filter.as_ref().is_none_or(|text| work.name.contains(text)))
    {
        let ours = at_its_best(|pipelined| ours::measure(work, pipelined));
        assert_eq!(ours.delay, 1, "results must show one frame later");
        let stock = (work.jobs <= MAX_STOCK_JOBS)
            .then(|| at_its_best(|pipelined| stock::measure(work, pipelined)));
        let floor = floor::measure(work);

        let (stock, gain) = stock.map_or_else(
            || ("not run".to_owned(), String::new()),
            |stock| (stock.to_string(), format!("{:.1}x", stock.ms / ours.ms)),
        );
        println!(
            "| {} | {ours} | {stock} | {floor:.3} | {gain} | {:.1}x |",
            work.name,
            ours.ms / floor
        );
    }
}

/// The faster of pipelined rendering off and on.
fn at_its_best(measure: impl Fn(bool) -> Timing) -> Timing {
    std::cmp::min_by(measure(false), measure(true), |a, b| a.ms.total_cmp(&b.ms))
}
