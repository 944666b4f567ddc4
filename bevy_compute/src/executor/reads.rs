//! Records a read on demand.

use super::{
    Executor,
    answer::Outcome,
    checks::plan_image_download,
    copies::Slice,
    download::{self, Download, Location},
    memory::Owner,
};
use crate::{
    ComputeError, ImageRegion,
    commands::{JobId, Part, Read},
    declare::{layout::JobLayout, shape::Shape},
    schedule::BatchId,
};

impl Executor {
    pub fn record_read(
        &mut self,
        id: BatchId,
        job: JobId,
        layout: &JobLayout,
        read: &Read,
    ) -> Result<Outcome, ComputeError> {
        let Self {
            device,
            memory,
            supplies,
            stats,
            ..
        } = self;
        let batch = self.batches.entry(id).or_default();
        let Read {
            binding,
            ref part,
            ref inputs,
        } = *read;

        let region = if let Part::Region(region) = *part {
            region
        } else {
            ImageRegion::default()
        };
        let image = plan_image_download(layout, inputs, binding, Some(region), memory, device)?;
        if let Some((mut image, texture)) = image.zip(memory.texture(inputs, binding)) {
            let copies = image.plan(texture, &supplies.downloads, &mut batch.downloads, device)?;
            copies
                .iter()
                .for_each(|copy| copy.encode(batch.encoder(device)));
            stats.bytes_downloaded += image.bytes();
            return Ok(Outcome::ReadImage(Box::new(image)));
        }

        let name = &layout.bindings[binding].name;
        let field = || {
            name.strip_prefix("Bare::")
                .filter(|_| job.is_loose())
                .unwrap_or(name)
                .to_owned()
        };
        // A bare read's layout does not know the element type.
        let vec = inputs.vec(binding);
        let shape = layout.bindings[binding].shape;
        let shape = Shape {
            stride: vec.map_or(shape.stride, |vec| vec.stride),
            ..shape
        };
        let (bytes, limit) = (
            vec.map_or(0, |vec| shape.bytes(vec.state().len) as u64),
            device.max_storage_bytes(),
        );
        if bytes > limit {
            return Err(ComputeError::TooLarge {
                field: field(),
                bytes,
                limit,
            });
        }
        let slice = memory.slice(
            Owner {
                job,
                layout,
                inputs,
                appends: &[],
            },
            binding,
        );
        let slice = Slice {
            shape: &shape,
            ..slice.ok_or_else(|| ComputeError::NotOnGpu { field: field() })?
        };
        let len = slice.len as usize;
        let elements = if let Part::Elements(elements) = part {
            elements.clone()
        } else {
            0..len
        };
        if elements.start > elements.end || elements.end > len {
            return Err(ComputeError::OutOfRange {
                field: field(),
                start: elements.start,
                end: elements.end,
                len,
            });
        }

        let (buffer, start) = slice.place();
        let from = (buffer, start + (elements.start * slice.shape.stride) as u64);
        let (size, mut location) = (
            slice.shape.bytes(elements.len()) as u64,
            Location::default(),
        );
        let mut downloads = vec![Download {
            from,
            size,
            location: &mut location,
        }];
        let copies = download::plan(
            &mut downloads,
            &supplies.downloads,
            &mut batch.downloads,
            device,
        )?;
        batch.copy(copies, device);
        stats.bytes_downloaded += size;
        Ok(Outcome::Read {
            binding,
            elements,
            location,
        })
    }
}
