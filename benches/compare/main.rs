//! Times bevy_compute beside stock Bevy and bare wgpu, and checks every result that it times.
//!
//! Usage: `cargo bench --bench compare --features peer [-- FLAG... TEXT...]`
//!
//! `TEXT` picks the rows whose name contains it. `--ours` leaves out stock Bevy and the peer,
//! `--phases` adds the time in each phase of ours, and `--quick` has shorter rounds.

mod app;
mod arrays;
mod bare;
mod chores;
mod heap;
mod kernels;
mod meter;
#[cfg(feature = "peer")]
mod peer;
mod phases;
mod pictures;
mod rows;

use bevy::render::renderer::RenderAdapterInfo;

use crate::{meter::Figures, rows::Contender};

fn main() {
    let filters: Vec<_> = std::env::args()
        .skip(1)
        .filter(|argument| !argument.starts_with('-'))
        .collect();
    let with_others = !has_flag("--ours");
    if has_flag("--phases") {
        phases::enable();
    }
    // Kept to the end, so that the driver stays loaded: NVIDIA's can only be loaded so many times.
    let (first_app, _) = app::start(false, |_| {});
    let adapter = first_app.world().resource::<RenderAdapterInfo>();
    let cores = bevy::tasks::available_parallelism();
    println!(
        "{} ({} {}), {cores} cores\n",
        adapter.name, adapter.driver, adapter.driver_info
    );
    println!(
        "| work | ours | stock | peer | floor | stock / ours | ours / floor | heap MiB | GPU MiB |"
    );
    println!("{}|", "| --- ".repeat(9));
    for row in rows::all() {
        if filters.is_empty() || filters.iter().any(|text| row.name.contains(text)) {
            let ours = at_its_best(&row.ours);
            let [stock, peer] = [&row.stock, &row.peer]
                .map(|other| other.as_ref().filter(|_| with_others).map(at_its_best));
            print_row(row.name, ours, stock, peer, row.floor.map(|floor| floor()));
        }
    }
}

fn has_flag(flag: &str) -> bool {
    std::env::args().any(|argument| argument == flag)
}

/// The faster of pipelined rendering off and on.
fn at_its_best(measure: &Contender) -> Figures {
    std::cmp::min_by(measure(false), measure(true), |a, b| a.ms.total_cmp(&b.ms))
}

fn print_row(
    name: &str,
    ours: Figures,
    stock: Option<Figures>,
    peer: Option<Figures>,
    floor: Option<Figures>,
) {
    let cell = |figures: Option<Figures>, show: &dyn Fn(Figures) -> String| {
        figures.map(show).unwrap_or_default()
    };
    let time = |figures: Figures| match figures.delay {
        0 => format!("{:.3}", figures.ms),
        delay => format!("{:.3} ({delay})", figures.ms),
    };
    let memory = |bytes: fn(Figures) -> u64| {
        let mebibytes = |figures| format!("{:.0}", bytes(figures) as f64 / f64::from(1 << 20));
        [Some(ours), stock, floor]
            .map(|figures| figures.map_or("-".into(), mebibytes))
            .join(" / ")
    };
    let cells = [
        name.to_owned(),
        time(ours),
        cell(stock, &time),
        cell(peer, &time),
        cell(floor, &time),
        cell(stock, &|stock| format!("{:.1}x", stock.ms / ours.ms)),
        cell(floor, &|floor| format!("{:.2}x", ours.ms / floor.ms)),
        memory(|figures| figures.heap_bytes),
        memory(|figures| figures.gpu_bytes),
    ];
    println!("| {} |", cells.join(" | "));
}
