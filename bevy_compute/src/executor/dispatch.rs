//! Groups a wave's runs into dispatches, and records them.

use smallvec::SmallVec;
use wgpu::{BindGroup, CommandEncoder};

use super::{
    arena::{Arena, Block},
    bind_groups::Bound,
    copies::Copies,
    device::{Device, GpuBuffer},
    pipelines::{Pipeline, Pipelines},
    storage::Storage,
    upload::{Source, Upload, Uploader},
};
use crate::{
    ComputeError,
    declare::layout::JobLayout,
    shader::rewrite::{
        Packing,
        table::{TableWriter, record_words},
    },
};

/// A job with this many items gains nothing from company, and runs faster without the job search.
const ALONE_FROM_ITEMS: u32 = 1 << 20;
/// Keeps a dispatch's invocation numbers well within a `u32`.
const MAX_FUSED_ITEMS: u64 = 1 << 30;
/// The most that the tables and uniforms of one pass may take.
const MAX_PARAMS_BYTES: u64 = 32 << 20;

/// A run that has at least one item.
#[derive(Clone, Copy)]
pub(super) struct Work {
    pub slot: u32,
    pub items: u32,
}

struct Dispatch<'a> {
    pipeline: &'a Pipeline,
    /// Any of its jobs: they are all in the same pages.
    slot: u32,
    workgroups: u32,
    table: Vec<u32>,
    /// Which pass it is in, and where its table is in that pass's params.
    pass: usize,
    offset: u64,
}

/// Dispatches that are ready to record. Making them is the last step that can fail.
pub(super) struct Passes<'a>(Vec<Pass<'a>>);

struct Pass<'a> {
    params: Copies,
    dispatches: Vec<(&'a Pipeline, BindGroup, u32)>,
}

pub(super) struct Planner<'a> {
    pub pipelines: &'a Pipelines,
    pub layout: &'a JobLayout,
    pub device: &'a Device,
    pub fusion: bool,
}

impl<'a> Planner<'a> {
    pub fn plan(
        &self,
        work: Vec<Work>,
        storage: &mut Storage,
        uploader: &mut Uploader,
    ) -> Result<Passes<'a>, ComputeError> {
        let mut dispatches = self.group(work, &storage.arenas);
        if dispatches.is_empty() {
            return Ok(Passes(Vec::new()));
        }
        let params_bytes = self.lay_out(&mut dispatches);
        let params = storage.params.reserve(params_bytes, self.device)?;

        let mut passes = Vec::new();
        for dispatches in dispatches.chunk_by(|a, b| a.pass == b.pass) {
            let tables: Vec<_> = (dispatches.iter())
                .map(|dispatch| Upload {
                    source: Source::Bytes(bytemuck::cast_slice(&dispatch.table)),
                    to: (&params, dispatch.offset),
                    size: size_of_val(&dispatch.table[..]) as u64,
                })
                .collect();
            let mut copies = Copies::default();
            uploader.stage(&tables, self.device, &mut copies)?;

            let bind = |dispatch: &Dispatch<'a>| {
                let bound = self.bind(dispatch, &storage.arenas, &params, &mut copies);
                let layout = &dispatch.pipeline.layout;
                let group = storage
                    .bind_groups
                    .get(layout, &bound, &self.layout.name, self.device);
                (dispatch.pipeline, group, dispatch.workgroups)
            };
            let dispatches = dispatches.iter().map(bind).collect();
            passes.push(Pass {
                params: copies,
                dispatches,
            });
        }
        Ok(Passes(passes))
    }

    /// Jobs fuse when their blocks are in the same pages.
    fn group(&self, mut work: Vec<Work>, arenas: &[Arena]) -> Vec<Dispatch<'a>> {
        let fused = self.pipelines.fused.as_ref().filter(|_| self.fusion);
        let fuses = |work: &Work| fused.is_some() && work.items < ALONE_FROM_ITEMS;
        let pages = |work: &Work| self.blocks(work.slot, arenas).map(|(block, ..)| block.page);
        let same_pages = |a: &Work, b: &Work| pages(a).eq(pages(b));

        let alone = |work: &[Work]| self.dispatch(&self.pipelines.alone, work, arenas);
        let mut dispatches: Vec<_> = work
            .extract_if(.., |work| !fuses(work))
            .map(|work| alone(&[work]))
            .collect();
        work.sort_by(|a, b| pages(a).cmp(pages(b)));

        // A job takes its record and at most two buckets.
        let max_jobs =
            self.max_params_bytes() as usize / 8 / (record_words(&self.pipelines.interface) + 2);
        for mut rest in work.chunk_by(same_pages) {
            while !rest.is_empty() {
                let mut items = 0;
                let fitting = rest.iter().take(max_jobs).take_while(|work| {
                    items += u64::from(work.items);
                    items <= MAX_FUSED_ITEMS
                });
                let jobs;
                (jobs, rest) = rest.split_at(fitting.count().max(1));
                dispatches.push(match fused.filter(|_| jobs.len() > 1) {
                    Some(fused) => self.dispatch(fused, jobs, arenas),
                    None => alone(jobs),
                });
            }
        }
        dispatches
    }

    fn dispatch(&self, pipeline: &'a Pipeline, jobs: &[Work], arenas: &[Arena]) -> Dispatch<'a> {
        let slot = jobs[0].slot;
        let mut table =
            Vec::with_capacity(jobs.len() * (record_words(&self.pipelines.interface) + 1) + 16);
        let zero_elements = self
            .blocks(slot, arenas)
            .map(|(_, page, arena)| arena.zero_element(page));
        let mut writer = TableWriter::new(&mut table, &self.pipelines.interface, zero_elements);
        for job in jobs {
            writer.push(
                job.items,
                self.blocks(job.slot, arenas)
                    .map(|(block, ..)| [block.start, block.len]),
            );
        }
        let workgroups = writer.finish();
        Dispatch {
            pipeline,
            slot,
            workgroups,
            table,
            pass: 0,
            offset: 0,
        }
    }

    /// Places each dispatch's table, with room after it for uniforms. Returns the bytes needed.
    fn lay_out(&self, dispatches: &mut [Dispatch]) -> u64 {
        let bindings = self
            .pipelines
            .interface
            .used
            .iter()
            .map(|used| &self.layout.bindings[used.binding]);
        let uniform_bytes: u64 = (bindings.filter(|binding| binding.flags.uniform))
            .map(|binding| self.aligned(binding.shape.stride))
            .sum();

        let (mut pass, mut offset, mut largest) = (0, 0, 0);
        for dispatch in dispatches {
            // Padded, so that the tables of neighbours go up in one copy.
            let table_bytes = self.aligned(size_of_val(&dispatch.table[..]));
            dispatch.table.resize(table_bytes as usize / 4, 0);
            let size = table_bytes
                + if dispatch.pipeline.packing == Packing::Alone {
                    uniform_bytes
                } else {
                    0
                };
            if offset + size > self.max_params_bytes() {
                (pass, offset) = (pass + 1, 0);
            }
            (dispatch.pass, dispatch.offset) = (pass, offset);
            offset += size;
            largest = largest.max(offset);
        }
        largest
    }

    /// What a dispatch binds. A job that runs alone has its uniforms copied in behind its table.
    fn bind<'b>(
        &self,
        dispatch: &Dispatch,
        arenas: &'b [Arena],
        params: &'b GpuBuffer,
        copies: &mut Copies,
    ) -> SmallVec<[Bound<'b>; 8]> {
        let interface = &self.pipelines.interface;
        let alone = dispatch.pipeline.packing == Packing::Alone;
        let table_bytes = size_of_val(&dispatch.table[..]) as u64;
        let mut bound = SmallVec::new();
        bound.push(Bound {
            index: interface.table_index,
            place: (params, dispatch.offset),
            // To the end, so that the bind group still serves when the number of jobs changes.
            size: if alone {
                table_bytes
            } else {
                params.size() - dispatch.offset
            },
        });

        let mut next_uniform = dispatch.offset + table_bytes;
        for used in &interface.used {
            let Some((from, size)) = arenas[used.binding].bytes_of(dispatch.slot) else {
                continue;
            };
            let index = used.index;
            if alone && self.layout.bindings[used.binding].flags.uniform {
                let place = (params, next_uniform);
                copies.copy(from, place, size);
                bound.push(Bound {
                    index,
                    place,
                    size: size.next_multiple_of(16),
                });
                next_uniform += self.aligned(size as usize);
            } else {
                bound.push(Bound {
                    index,
                    place: (from.0, 0),
                    size: from.0.size(),
                });
            }
        }
        bound
    }

    /// A job's block, page and arena, for each binding that the shader uses.
    fn blocks<'b>(
        &'b self,
        slot: u32,
        arenas: &'b [Arena],
    ) -> impl Iterator<Item = (Block, &'b GpuBuffer, &'b Arena)> {
        self.pipelines
            .interface
            .used
            .iter()
            .filter_map(move |used| {
                let arena = &arenas[used.binding];
                arena.find(slot).map(|(block, page)| (block, page, arena))
            })
    }

    fn aligned(&self, bytes: usize) -> u64 {
        let limits = &self.device.limits;
        let alignment = limits
            .min_uniform_buffer_offset_alignment
            .max(limits.min_storage_buffer_offset_alignment);
        (bytes as u64).next_multiple_of(alignment.into())
    }

    /// A power of two, as the params buffer's size is.
    fn max_params_bytes(&self) -> u64 {
        1 << MAX_PARAMS_BYTES
            .min(self.device.max_storage_bytes())
            .ilog2()
    }
}

impl Passes<'_> {
    pub fn dispatch_count(&self) -> usize {
        self.0.iter().map(|pass| pass.dispatches.len()).sum()
    }

    pub fn encode(self, label: &str, device: &Device, encoder: &mut CommandEncoder) {
        for Pass { params, dispatches } in self.0 {
            params.encode(encoder);
            let descriptor = wgpu::ComputePassDescriptor {
                label: Some(label),
                timestamp_writes: None,
            };
            let mut pass = encoder.begin_compute_pass(&descriptor);
            for (pipeline, group, workgroups) in dispatches {
                pass.set_pipeline(&pipeline.raw);
                pass.set_bind_group(0, &group, &[]);
                // Past the limit of one axis, fold into rows. The shader unfolds them.
                let rows = workgroups.div_ceil(device.limits.max_compute_workgroups_per_dimension);
                pass.dispatch_workgroups(workgroups.div_ceil(rows), rows, 1);
            }
        }
    }
}
