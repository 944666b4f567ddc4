//! The work on bare wgpu, blocking and with no app: one copy in, the dispatches, one copy out.
//!
//! It has all of a frame's inputs in one array, so it pays nothing for each job.

use wgpu::{BufferUsages, MapMode};

use super::{
    element::Element,
    workload::{self, Workload},
};
use crate::{
    bare::{self, Bare},
    meter::Figures,
};

pub fn measure<E: Element>(work: Workload) -> Figures {
    let (gpu, meter) = Bare::open();
    let mut rng = fastrand::Rng::new();
    let mut input: Vec<E> = (0..work.runs_in_a_frame())
        .flat_map(|_| work.random_input(&mut rng))
        .collect();
    input.shrink_to_fit();
    let (mut output, stride) = (input.clone(), size_of::<E::Gpu>());
    let size = (stride * input.len()) as u64;
    let upload = gpu.buffer(size, BufferUsages::MAP_WRITE | BufferUsages::COPY_SRC);
    let (storage, download) = (gpu.storage(size), gpu.download_buffer(size));
    let kernel = gpu.kernel(&workload::hand_written::<E>());
    let group = gpu.bind(&kernel, &[storage.as_entire_binding()]);

    let mut frame = 0;
    let figures = meter.time(|| {
        frame += 1;
        workload::stamp(&mut input, frame);
        bare::in_shares(&mut input, stride, |range, share| {
            upload
                .get_mapped_range_mut(range)
                .copy_from_slice(E::bytes_of(share, &mut Vec::new()))
        });
        upload.unmap();
        gpu.submit(|encoder| {
            encoder.copy_buffer_to_buffer(&upload, 0, &storage, 0, size);
            let mut pass = bare::begin_pass(encoder, &kernel, &group);
            (0..work.passes).for_each(|_| bare::dispatch(&mut pass, input.len()));
            drop(pass);
            encoder.copy_buffer_to_buffer(&storage, 0, &download, 0, size);
        });
        upload.map_async(MapMode::Write, .., Result::unwrap);
        gpu.download(&download, &mut output, E::from_gpu);
        assert!(work.is_from(&output, frame), "a result is wrong");
    });
    assert!(work.is_right(&input, &output), "a result is wrong");
    figures
}
