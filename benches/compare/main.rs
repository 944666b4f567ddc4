//! Times bevy_compute beside stock Bevy and bare wgpu, and checks every result that it times.
//!
//! Usage: `cargo bench --bench compare [-- TEXT...]` runs the rows whose name contains any `TEXT`.

mod app;
mod floor;
mod immediate;
mod ours;
mod stock;
mod workload;

use bevy::{prelude::*, render::renderer::RenderAdapterInfo};

use crate::{
    immediate::{Content::*, Picture},
    workload::{Timing, Workload},
};

const WORKLOADS: [Workload; 7] = [
    Workload::new("10,000 jobs of 1 KiB", 10_000, 256),
    Workload::new("1,000 jobs of 1 KiB", 1_000, 256),
    Workload::new("3,000 jobs of 4 B to 6 KiB", 3_000, 1_500).ragged(),
    Workload::new("100,000 jobs of 32 B", 100_000, 8),
    Workload::new("1 job of 64 MiB", 1, 16 << 20),
    Workload::new("1 job of 1 MiB", 1, 256 << 10),
    Workload::new("1 job of 4 KiB", 1, 1 << 10),
];

const AT_ONCE: [Workload; 2] = [
    Workload::new("read now, 4 KiB", 1, 1 << 10),
    Workload::new("read now, 16 MiB", 1, 4 << 20),
];

const PICTURES: [Picture; 6] = [
    Picture::new("surface 256x256: clear", 256, 256, Clear),
    Picture::new("surface 1920x1080: clear", 1920, 1080, Clear),
    Picture::new("surface 256x256: 1 new sprite", 256, 256, NewSprites(1)),
    Picture::new(
        "surface 256x256: 128 new sprites",
        256,
        256,
        NewSprites(128),
    ),
    Picture::new(
        "surface 256x256: 128 kept sprites",
        256,
        256,
        KeptSprites(128),
    ),
    Picture::new(
        "surface 1920x1080: 128 new sprites",
        1920,
        1080,
        NewSprites(128),
    ),
];

/// Stock Bevy takes minutes a frame for many more than this.
const MAX_STOCK_JOBS: usize = 10_000;

fn main() {
    let filters: Vec<_> = std::env::args()
        .skip(1)
        .filter(|argument| !argument.starts_with('-'))
        .collect();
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
        Timing::at_once(workload::time(|| app.update()))
    });
    println!(
        "An empty frame takes {:.3} ms. Times are in ms, with frames of delay in brackets.\n",
        empty.ms
    );

    println!("| work | ours | stock | floor | stock / ours | ours / floor |");
    println!("| --- | --- | --- | --- | --- | --- |");
    let is_wanted =
        |name: &str| filters.is_empty() || filters.iter().any(|text| name.contains(text));
    for work in WORKLOADS.iter().filter(|work| is_wanted(work.name)) {
        let ours = at_its_best(|pipelined| ours::measure(work, pipelined));
        assert_eq!(ours.delay, 1, "results must show one frame later");
        let stock = (work.jobs <= MAX_STOCK_JOBS)
            .then(|| at_its_best(|pipelined| stock::measure(work, pipelined)));
        print_row(work.name, ours, stock, floor::measure(work));
    }
    for work in AT_ONCE.iter().filter(|work| is_wanted(work.name)) {
        let ours = at_its_best(|pipelined| Timing::at_once(immediate::run_now(work, pipelined)));
        print_row(work.name, ours, None, floor::measure(work));
    }
    for picture in PICTURES.iter().filter(|picture| is_wanted(picture.name)) {
        let ours = at_its_best(|pipelined| Timing::at_once(immediate::ours(picture, pipelined)));
        print_row(
            picture.name,
            ours,
            Some(Timing::at_once(immediate::stock(picture))),
            immediate::floor(picture.size),
        );
    }
}

fn print_row(name: &str, ours: Timing, stock: Option<Timing>, floor: f64) {
    let (stock, gain) = stock.map_or_else(default, |stock| {
        (stock.to_string(), format!("{:.1}x", stock.ms / ours.ms))
    });
    println!(
        "| {name} | {ours} | {stock} | {floor:.3} | {gain} | {:.2}x |",
        ours.ms / floor
    );
}

/// The faster of pipelined rendering off and on.
fn at_its_best(measure: impl Fn(bool) -> Timing) -> Timing {
    std::cmp::min_by(measure(false), measure(true), |a, b| a.ms.total_cmp(&b.ms))
}
