//! In each frame a few elements of a very large array are replaced, and a job reads those.

use std::sync::Arc;

use bevy::{diagnostic::FrameCount, prelude::*, shader::ShaderRef};
use bevy_compute::prelude::*;
use wgpu::BindingResource;

use super::{Chore, Output, Recorder};
use crate::{
    app,
    arrays::element::Element,
    bare::{self, Bare},
    meter::Figures,
};

const BINDINGS: &str = "
    @group(0) @binding(0) var<storage, read> large: array<u32>;
    @group(0) @binding(1) var<storage, read> places: array<u32>;
    @group(0) @binding(2) var<storage, read_write> output: array<u32>;";
const BODY: &str = "output[i] = large[places[i]] * 3u + 1u;";

/// The array's length: 256 MiB, or as much as the device can bind.
fn len(gpu: &Bare) -> u32 {
    (gpu.device
        .limits()
        .max_storage_buffer_binding_size
        .min(256 << 20)
        / 4) as u32
}

pub struct Patches {
    /// The frame's number is added to each. The first is 0.
    values: Vec<u32>,
}

impl Patches {
    pub fn new(count: usize) -> Self {
        Self {
            values: (0..count)
                .map(|i| if i == 0 { 0 } else { fastrand::u32(..) })
                .collect(),
        }
    }

    /// Calls `set` with each place and value, and returns the places, which all differ.
    fn apply(&self, frame: u32, len: u32, mut set: impl FnMut(u32, u32)) -> Vec<u32> {
        let span = len / self.values.len() as u32;
        let places = (0..).zip(&self.values).map(|(i, value)| {
            let place = i * span + fastrand::u32(..span);
            set(place, value.wrapping_add(frame));
            place
        });
        places.collect()
    }
}

impl Chore for Patches {
    fn output(&self) -> Output {
        Output::Words {
            capacity: self.values.len(),
            used: self.values.len(),
        }
    }

    fn by_hand(self: Arc<Self>, gpu: Bare, output: BindingResource) -> Recorder {
        let (len, count) = (len(&gpu), self.values.len());
        let (large, places) = (
            gpu.storage(4 * u64::from(len)),
            gpu.storage(4 * count as u64),
        );
        let kernel = gpu.kernel(&[BINDINGS, &bare::guarded("places", BODY)].concat());
        let group = gpu.bind(
            &kernel,
            &[
                large.as_entire_binding(),
                places.as_entire_binding(),
                output,
            ],
        );
        Box::new(move |frame, encoder| {
            gpu.write(
                &places,
                0,
                &self.apply(frame, len, |place, value| {
                    gpu.write(&large, place, &[value])
                }),
            );
            bare::dispatch(&mut bare::begin_pass(encoder, &kernel, &group), count);
        })
    }

    fn check(&self, words: &[u32], _: bool) -> u32 {
        let frame = words[0] / 3;
        let right = self
            .values
            .iter()
            .map(|value| value.wrapping_add(frame).next());
        assert!(right.eq(words.iter().copied()), "a result is wrong");
        frame
    }
}

#[derive(Component, AsComputeBindGroup)]
struct Lookup {
    #[storage(0, read_only)]
    large: GpuVec<u32>,
    #[storage(1, read_only, dispatch)]
    places: Vec<u32>,
    #[storage(2, staging, len = places)]
    output: Vec<u32>,
}

impl Compute for Lookup {
    fn compute_shader() -> ShaderRef {
        wgsl!([BINDINGS, &crate::kernels::unguarded(BODY)].concat().leak())
    }
}

pub fn ours(count: usize, pipelined: bool) -> Figures {
    let (mut app, meter) = app::start(pipelined, |app| {
        _ = app.add_plugins(ComputePlugin::<Lookup>::default())
    });
    let (chore, len) = (Arc::new(Patches::new(count)), len(&Bare::of(app.world())));
    let job = Lookup {
        large: GpuVec::zeroed(len as usize),
        places: Vec::new(),
        output: Vec::new(),
    };
    let (job, patches) = (app.world_mut().spawn(job).id(), chore.clone());
    app.add_systems(
        Update,
        move |mut job: Single<&mut Lookup>, frame: Res<FrameCount>| {
            job.places = patches.apply(frame.0, len, |place, value| {
                job.large.set(place as usize, value).unwrap()
            });
        },
    );
    super::measure(app, meter, 0, |world, whole| {
        let output = &world.get::<Lookup>(job)?.output;
        (!output.is_empty()).then(|| chore.check(output, whole))
    })
}
