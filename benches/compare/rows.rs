//! The rows of the table.

use bevy::prelude::*;
use bevy_compute::{Compute, DynamicJob};

use crate::{
    app,
    arrays::{
        self,
        element::{Element, Packed, Padded},
        ours::{self, InGpuVecs, PackedStructs, PaddedStructs, Points, Words},
        play::{self, Job},
        workload::{Changes, Workload},
    },
    chores::{self, Chore, appends, patches, simulation, texture},
    kernels::{self, KERNELS},
    meter::{Figures, Meter},
    pictures::{self, Content::*, Picture},
};

/// It is told whether rendering is pipelined.
pub type Contender = Box<dyn Fn(bool) -> Figures>;
type Start = fn(Workload, bool) -> (App, Meter);

pub struct Row {
    pub name: &'static str,
    pub ours: Contender,
    pub stock: Option<Contender>,
    pub peer: Option<Contender>,
    pub floor: Option<Box<dyn Fn() -> Figures>>,
}

/// Stock Bevy takes minutes a frame for many more than this.
const MAX_STOCK_JOBS: usize = 10_000;
const KIB: usize = 256;
const MIB: usize = 1024 * KIB;

#[rustfmt::skip]
pub fn all() -> Vec<Row> {
    let jobs = Workload::new;
    let some = |work, changes| Workload { changes, ..work };
    let ragged = |work| Workload { is_ragged: true, ..work };
    let in_a_scene = Workload { has_scene: true, ..jobs(1, 4 * KIB) };
    let surfaces = |loads| Picture { surfaces: 1000, loads, ..Picture::new(64, 64, Clear) };
    vec![
        only_ours("an empty frame", empty_frame),
        words("1 job of 4 KiB", jobs(1, 4 * KIB)),
        words("1 job of 1 MiB", jobs(1, MIB)),
        words("1 job of 6.4 MiB", jobs(1, 64 * MIB / 10)),
        words("1 job of 64 MiB", jobs(1, 64 * MIB)),
        plain::<u32, InGpuVecs>("1 job of 64 MiB, `GpuVec`", jobs(1, 64 * MIB)),
        words("37 jobs of 333 kB", jobs(37, 83_250)),
        words("1,000 jobs of 1 KiB", jobs(1_000, KIB)),
        words("10,000 jobs of 1 KiB", jobs(10_000, KIB)),
        words("100,000 jobs of 1 KiB", jobs(100_000, KIB)),
        words("10,000 jobs of 32 B", jobs(10_000, 8)),
        words("100,000 jobs of 32 B", jobs(100_000, 8)),
        words("3,000 jobs of 4 B to 6 KiB", ragged(jobs(3_000, 6 * KIB))),
        plain::<Packed, PackedStructs>("1,000 jobs of 32 `Pod` structs", jobs(1_000, 32)),
        plain::<Packed, PackedStructs>("1 job of 700,000 `Pod` structs", jobs(1, 700_000)),
        plain::<Padded, PaddedStructs>("1,000 jobs of 32 other structs", jobs(1_000, 32)),
        plain::<Padded, PaddedStructs>("1 job of 700,000 other structs", jobs(1, 700_000)),
        plain::<Vec3, Points>("1,000 jobs of 64 `Vec3`s", jobs(1_000, 64)),
        plain::<Vec3, Points>("1 job of 1,500,000 `Vec3`s", jobs(1, 1_500_000)),
        array::<u32>("10,000 jobs of 1 KiB, observed", jobs(10_000, KIB), ours::observed),
        array::<u32>("1,000 jobs of 1 KiB, when ready", jobs(1_000, KIB), ours::when_ready),
        array::<u32>("1,000 jobs of 1 KiB, requested", jobs(1_000, KIB), ours::requested),
        array::<u32>("1,000 jobs of 1 KiB, as futures", jobs(1_000, KIB), ours::as_futures),
        plain::<u32, DynamicJob>("1,000 jobs of 1 KiB, no struct", jobs(1_000, KIB)),
        plain::<u32, DynamicJob>("1 job of 16 MiB, no struct", jobs(1, 16 * MIB)),
        array::<u32>("1,000 jobs of 1 KiB, 100 types", some(jobs(1_000, KIB), Changes::Some(1_000)), ours::of_a_hundred_types),
        words("10,000 jobs, 3,000 change", some(jobs(10_000, KIB), Changes::Some(3_000))),
        words("10,000 jobs, 1,000 respawn", some(ragged(jobs(10_000, 2 * KIB)), Changes::Respawn(1_000))),
        words("100,000 jobs, 1 changes", some(jobs(100_000, 8), Changes::Some(1))),
        words("1 job that does not change", some(jobs(1, 8), Changes::Some(0))),
        words("100,000 jobs, none changes", some(jobs(100_000, 8), Changes::Some(0))),
        words("1,000 passes over 4 KiB", Workload { passes: 1_000, ..jobs(1, 4 * KIB) }),
        chore("1 patch to 256 MiB", || patches::Patches::new(1), |pipelined| patches::ours(1, pipelined)),
        chore("10,000 patches to 256 MiB", || patches::Patches::new(10_000), |pipelined| patches::ours(10_000, pipelined)),
        chore("5 jobs append", || appends::Appends::new(5), |pipelined| appends::ours(5, pipelined)),
        chore("500 jobs append", || appends::Appends::new(500), |pipelined| appends::ours(500, pipelined)),
        Row {
            #[cfg(feature = "peer")]
            peer: Some(Box::new(crate::peer::texture)),
            ..chore("4K texture read back", || texture::Texture, texture::ours)
        },
        only_ours("simulation of 4 KiB", |pipelined| simulation::ours(4 * KIB, pipelined)),
        only_ours("simulation of 64 MiB", |pipelined| simulation::ours(64 * MIB, pipelined)),
        Row { floor: None, peer: None, ..words("GPU-bound scene, next frame", in_a_scene) },
        Row { floor: None, ..array::<u32>("GPU-bound scene, when ready", in_a_scene, ours::when_ready) },
        first_result(jobs(1, 4 * KIB)),
        read_now("read now, 4 KiB", jobs(1, 4 * KIB)),
        read_now("read now, 16 MiB", jobs(1, 16 * MIB)),
        picture("surface 256x256: clear", Picture::new(256, 256, Clear)),
        picture("surface 1920x1080: clear", Picture::new(1920, 1080, Clear)),
        picture("surface 1600x1000: 10,000 rectangles", Picture::new(1600, 1000, Rects(100, 100))),
        picture("surface 256x256: 1 new sprite", Picture::new(256, 256, NewSprites(1, 1))),
        picture("surface 256x256: 128 new sprites", Picture::new(256, 256, NewSprites(16, 8))),
        picture("surface 256x256: 128 kept sprites", Picture::new(256, 256, KeptSprites(16, 8))),
        picture("surface 1920x1080: 128 new sprites", Picture::new(1920, 1080, NewSprites(16, 8))),
        picture("1,000 surfaces, all shown", surfaces(1)),
        picture("1,000 surfaces, each loaded", surfaces(1000)),
        kernel::<0>("kernel: memory-bound, alone", false),
        kernel::<0>("kernel: memory-bound, fused", true),
        kernel::<1>("kernel: arithmetic-bound, alone", false),
        kernel::<1>("kernel: arithmetic-bound, fused", true),
        kernel::<2>("kernel: 24 loads an item, alone", false),
        kernel::<2>("kernel: 24 loads an item, fused", true),
    ]
}

fn empty_frame(pipelined: bool) -> Figures {
    let (mut app, meter) = app::start(pipelined, |_| {});
    meter.time(|| app.update())
}

fn only_ours(name: &'static str, ours: impl Fn(bool) -> Figures + 'static) -> Row {
    Row {
        name,
        ours: Box::new(ours),
        stock: None,
        peer: None,
        floor: None,
    }
}

fn playing(work: Workload, start: Start, measure: fn(App, Meter) -> Figures) -> Contender {
    Box::new(move |pipelined| {
        let (app, meter) = start(work, pipelined);
        measure(app, meter)
    })
}

fn array<E: Element>(name: &'static str, work: Workload, ours: Start) -> Row {
    let playing = |start| playing(work, start, play::measure::<E>);
    Row {
        name,
        ours: playing(ours),
        stock: (work.jobs <= MAX_STOCK_JOBS).then(|| playing(arrays::stock::start::<E>)),
        peer: None,
        floor: (work.runs_in_a_frame() > 0)
            .then(|| Box::new(move || arrays::floor::measure::<E>(work)) as _),
    }
}

fn plain<E: Element, J: Job<E> + Compute>(name: &'static str, work: Workload) -> Row {
    array::<E>(name, work, ours::start::<E, J>)
}

fn words(name: &'static str, work: Workload) -> Row {
    Row {
        #[cfg(feature = "peer")]
        peer: (work.jobs == 1 && work.passes == 1)
            .then(|| playing(work, crate::peer::array, play::measure::<u32>)),
        ..plain::<u32, Words>(name, work)
    }
}

fn first_result(work: Workload) -> Row {
    let starting = |start| playing(work, start, play::first_result::<u32>);
    Row {
        name: "time to the first result",
        ours: starting(ours::start::<u32, Words>),
        stock: Some(starting(arrays::stock::start::<u32>)),
        #[cfg(feature = "peer")]
        peer: Some(starting(crate::peer::array)),
        #[cfg(not(feature = "peer"))]
        peer: None,
        floor: None,
    }
}

fn chore<C: Chore>(name: &'static str, new: fn() -> C, ours: fn(bool) -> Figures) -> Row {
    Row {
        stock: Some(Box::new(move |pipelined| chores::stock(new(), pipelined))),
        floor: Some(Box::new(move || chores::floor(new()))),
        ..only_ours(name, ours)
    }
}

fn read_now(name: &'static str, work: Workload) -> Row {
    Row {
        floor: Some(Box::new(move || arrays::floor::measure::<u32>(work))),
        ..only_ours(name, move |pipelined| ours::run_now(work, pipelined))
    }
}

fn picture(name: &'static str, picture: Picture) -> Row {
    // It cannot be pipelined, so it is run once.
    let stock = std::cell::LazyCell::new(move || pictures::stock(picture));
    Row {
        stock: Some(Box::new(move |_| *stock)),
        floor: Some(Box::new(move || pictures::floor(picture))),
        ..only_ours(name, move |pipelined| pictures::ours(picture, pipelined))
    }
}

fn kernel<const KERNEL: usize>(name: &'static str, is_fused: bool) -> Row {
    // Pipelining has no bearing on it, and the lesser of two runs would flatter it.
    let ours = std::cell::LazyCell::new(move || kernels::ours::<KERNEL>(is_fused, false));
    Row {
        floor: Some(Box::new(|| kernels::by_hand(&KERNELS[KERNEL]))),
        ..only_ours(name, move |_| *ours)
    }
}
