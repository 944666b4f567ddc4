//! Turns one dispatch of a plan into as few wgpu dispatches as its group's runs allow.

use bevy::math::UVec3;
use smallvec::SmallVec;

use super::{
    bind_groups::{Bound, Resource},
    copies::Copies,
    device::GpuBuffer,
    group::Runs,
    pipelines::{Pipeline, Pipelines},
    places::{Seat, Where},
    pool::Room,
    script::{Call, Workgroups},
    steps::Steps,
    upload::in_pieces,
};
use crate::{
    ComputeError, Unfused,
    commands::JobId,
    declare::plan::{Dispatch, Extent},
    shader::rewrite::{
        Packing,
        table::{MAX_UNITS, TableWriter, head_bytes, record_words},
    },
};

/// A job with this many items gains nothing from company, and runs faster without the job search.
const ALONE_FROM_ITEMS: u64 = 1 << 20;
/// The most that one job table may take.
const MAX_TABLE_BYTES: u64 = 32 << 20;
const INDIRECT_BYTES: u64 = 12;

/// Some runs of a span, which have at least one item each.
#[derive(Clone, Copy)]
struct Work {
    first: Seat,
    runs: u32,
    items: UVec3,
}

/// One wgpu dispatch before it has a place for its table.
struct Draft<'a> {
    pipeline: &'a Pipeline,
    /// Any of its runs: they all bind the same buffers and textures.
    seat: Seat,
    /// And behind it, the uniforms of a run that [carries](Where::carries_uniforms) them.
    table: Vec<u32>,
    table_bytes: u64,
    workgroups: u32,
    layers: u32,
}

impl<'a> Steps<'a, '_> {
    /// Tables and uniforms are added to the setup, which comes before the plan's first step.
    pub fn calls(&mut self, dispatch: &Dispatch) -> Result<Vec<Call>, ComputeError> {
        let kernel = &*self.at.group.kernels[dispatch.kernel];
        let mut drafts = self.drafts(dispatch, kernel)?;

        let align = self.alignment();
        let aligned = |bytes: usize| (bytes as u64).next_multiple_of(align);
        let uniforms = || {
            kernel
                .interface
                .buffers
                .iter()
                .filter(|used| used.is_uniform())
        };
        let uniform_bytes: u64 = uniforms()
            .map(|used| aligned(self.at.group.layout.bindings[used.binding].shape.stride))
            .sum();
        let extra_bytes = |draft: &Draft| match draft.pipeline.packing {
            Packing::Fused => 0,
            Packing::Alone => uniform_bytes,
            Packing::Indirect => uniform_bytes + align,
        };

        // Padded, so that the tables of neighbours go up in one copy.
        let pad = |words: &mut Vec<u32>| words.resize(aligned(4 * words.len()) as usize / 4, 0);
        for Draft {
            table,
            table_bytes,
            seat,
            ..
        } in &mut drafts
        {
            pad(table);
            *table_bytes = 4 * table.len() as u64;
            let (run, data) = (
                &self.at.member(*seat).run,
                self.at.spans[seat.span].data[seat.nth as usize],
            );
            for used in uniforms().filter(|_| self.at.carries_uniforms()) {
                let taken = run.snapshot(used.binding).map(<[u8]>::to_vec);
                let bytes = taken.unwrap_or_else(|| {
                    self.at.group.layout.bindings[used.binding].snapshot(data, 1)
                });
                table.extend(bytemuck::pod_collect_to_vec::<u8, u32>(&bytes));
                pad(table);
            }
        }
        let size_of = |draft: &Draft| draft.table_bytes + extra_bytes(draft);
        let mut expected = drafts.iter().map(size_of).sum();
        let mut places = Vec::with_capacity(drafts.len());
        for size in drafts.iter().map(size_of) {
            places.push(self.supplies.params.reserve(
                Room {
                    size,
                    align,
                    expected,
                },
                self.device,
            )?);
            expected -= size;
        }

        let tables = drafts.iter().zip(&places);
        let tables: Vec<_> = tables
            .flat_map(|(draft, (buffer, offset))| {
                in_pieces(bytemuck::cast_slice(&draft.table), (buffer, *offset))
            })
            .collect();
        self.supplies
            .uploader
            .stage(&tables, self.device, &mut self.setup)?;
        drafts
            .iter()
            .zip(&places)
            .map(|(draft, place)| self.call(dispatch, kernel, draft, place))
            .collect()
    }

    /// Copies each run's workgroup counts to where its indirect call reads them. A buffer cannot be
    /// both written by a dispatch and the source of its counts.
    pub fn indirect_copies(&self, dispatch: &Dispatch, calls: &[Call]) -> Copies {
        let mut copies = Copies::default();
        for (seat, call) in self
            .at
            .seats()
            .zip(calls)
            .take_while(|_| matches!(dispatch.extent, Extent::Indirect(_)))
        {
            if let (Extent::Indirect(arguments), Workgroups::Indirect(buffer, offset)) =
                (dispatch.extent, &call.workgroups)
                && let Some(slice) = self.at.slice(seat, arguments)
            {
                copies.copy(slice.place(), (buffer, *offset), INDIRECT_BYTES);
            }
        }
        copies
    }

    /// Runs fuse when they bind the same buffers and textures.
    fn drafts(
        &mut self,
        dispatch: &Dispatch,
        kernel: &'a Pipelines,
    ) -> Result<Vec<Draft<'a>>, ComputeError> {
        let (at, interface) = (&self.at, &kernel.interface);
        let fused = if at.group.fusion {
            kernel.fused.as_ref()
        } else {
            Err(&Unfused::TurnedOff)
        };
        let (origins, has_company) = (&mut self.supplies.probes.origins, Runs::count(at.spans) > 1);
        let mut note = |reason, span: usize| {
            self.supplies
                .unfused
                .extend(has_company.then(|| (reason, at.spans[span].members[0].job)))
        };
        let fused = fused.inspect_err(|&&reason| note(reason, 0)).ok();
        let (mut drafts, mut work) = (Vec::new(), Vec::with_capacity(at.spans.len()));
        let (count, max_layers) = (
            at.group.items(dispatch)?,
            self.device.limits.max_compute_workgroups_per_dimension,
        );
        for (span, runs) in at.spans.iter().enumerate() {
            let (run, runs) = (&runs.members[0].run, runs.len() as u32);
            let items = count.of(run, at.memory, |binding| {
                at.first_slice(span, binding)
                    .map_or_else(|| run.lens[binding], |slice| slice.len)
            });
            let in_lots_of = |most: u32| {
                (0..runs).step_by(most as usize).map(move |nth| Work {
                    first: Seat { span, nth },
                    runs: most.min(runs - nth),
                    items,
                })
            };
            match u64::from(items.x).saturating_mul(u64::from(items.y) * u64::from(items.z)) {
                0 => {}
                count if count < ALONE_FROM_ITEMS && fused.is_some() => {
                    work.extend(in_lots_of((MAX_UNITS / interface.units(items)) as u32));
                }
                _ => {
                    fused.inspect(|_| note(Unfused::Large, span));
                    drafts.extend(in_lots_of(1).map(|work| {
                        draft(at, max_layers, origins, kernel, &kernel.alone, &[work])
                    }));
                }
            }
        }
        let identities = |work: &Work| {
            let span = work.first.span;
            let buffers = interface.buffers.iter().map(move |used| {
                at.first_slice(span, used.binding)
                    .map(|slice| slice.buffer.id())
            });
            buffers.chain(
                interface
                    .images
                    .iter()
                    .map(move |used| at.texture(span, used.binding).map(|texture| texture.id)),
            )
        };
        let odd = work
            .iter()
            .find(|other| identities(other).ne(identities(&work[0])))
            .map(|odd| odd.first.span);
        let all_alike = odd.is_none();
        if let Some(span) = odd {
            note(Unfused::DifferentMemory, span);
            work.sort_by(|a, b| identities(a).cmp(identities(b)));
        }

        // Each takes its record and at most two buckets. Half is left for the header and padding.
        let max_records = MAX_TABLE_BYTES.min(self.device.max_storage_bytes() / 2) as usize
            / 4
            / (record_words(interface) + 4);
        for mut rest in work.chunk_by(|a, b| all_alike || identities(a).eq(identities(b))) {
            while !rest.is_empty() {
                let mut units = 0;
                let fitting = rest.iter().take(max_records).take_while(|work| {
                    units += interface.units(work.items) * u64::from(work.runs);
                    units <= MAX_UNITS
                });
                let together;
                (together, rest) = rest.split_at(fitting.count().max(1));
                drafts.push(draft(
                    at,
                    max_layers,
                    origins,
                    kernel,
                    fused
                        .filter(|_| together.len() > 1 || together[0].runs > 1)
                        .unwrap_or(&kernel.alone),
                    together,
                ));
            }
        }
        Ok(drafts)
    }

    /// A run that is alone has its uniforms copied in behind its table.
    fn call(
        &mut self,
        dispatch: &Dispatch,
        kernel: &Pipelines,
        draft: &Draft,
        (params, offset): &(GpuBuffer, u64),
    ) -> Result<Call, ComputeError> {
        let (at, interface, packing) = (&self.at, &kernel.interface, draft.pipeline.packing);
        let align = self.alignment();
        let table_bytes = draft.table_bytes;
        // To the end, so that the bind group still serves when the number of jobs changes.
        let size = if packing == Packing::Fused {
            params.size() - offset
        } else {
            table_bytes
        };
        let report = interface
            .report_index
            .map(|_| self.supplies.probes.report_buffer(self.device))
            .transpose()?;
        let mut bound = SmallVec::<[Bound; 8]>::new();
        bound.extend(
            interface
                .report_index
                .zip(report.as_ref().map(|buffer| Resource::Buffer {
                    buffer,
                    offset: 0,
                    size: buffer.size(),
                })),
        );
        bound.push((
            interface.table_index,
            Resource::Buffer {
                buffer: params,
                offset: *offset,
                size,
            },
        ));

        if packing == Packing::Fused {
            bound.push((
                interface.head_index,
                Resource::Buffer {
                    buffer: params,
                    offset: *offset,
                    size: head_bytes(interface),
                },
            ));
        }
        let mut next = offset + table_bytes;
        for used in &interface.buffers {
            let slice = at
                .slice(draft.seat, used.binding)
                .ok_or_else(|| at.not_on_gpu(used.binding))?;
            let mut resource = Resource::Buffer {
                buffer: slice.buffer,
                offset: 0,
                size: slice.buffer.size(),
            };
            if used.is_uniform() && packing != Packing::Fused {
                if !at.carries_uniforms() {
                    self.setup
                        .copy(slice.place(), (params, next), slice.bytes());
                }
                resource = Resource::Buffer {
                    buffer: params,
                    offset: next,
                    size: slice.bytes().next_multiple_of(16),
                };
                next += slice.bytes().next_multiple_of(align);
            }
            bound.push((used.index, resource));
        }
        for used in &interface.images {
            let texture = at
                .texture(draft.seat.span, used.binding)
                .ok_or_else(|| at.not_on_gpu(used.binding))?;
            bound.push((
                used.index,
                Resource::Image {
                    texture,
                    ty: used.ty,
                    mip: dispatch.mip(used.binding),
                },
            ));
        }

        Ok(Call {
            pipeline: draft.pipeline.raw.clone(),
            group: self.supplies.bind_groups.get(
                &draft.pipeline.layout,
                &bound,
                &at.group.layout.name,
                self.device,
            )?,
            workgroups: match packing {
                Packing::Indirect => Workgroups::Indirect(params.clone(), next),
                Packing::Alone | Packing::Fused => {
                    Workgroups::Count(draft.workgroups, draft.layers)
                }
            },
        })
    }

    fn alignment(&self) -> u64 {
        let limits = &self.device.limits;
        limits
            .min_uniform_buffer_offset_alignment
            .max(limits.min_storage_buffer_offset_alignment)
            .into()
    }
}

fn draft<'a>(
    at: &Where,
    max_layers: u32,
    origins: &mut Vec<JobId>,
    kernel: &Pipelines,
    pipeline: &'a Pipeline,
    work: &[Work],
) -> Draft<'a> {
    let mut writer = TableWriter::new(&kernel.interface, work.len());
    // Each thread found its own spans, so one may carry on where another ends.
    let carries_on = |a: &Work, b: &Work| {
        let slices = |binding| at.slice(a.first, binding).zip(at.slice(b.first, binding));
        a.items == b.items
            && kernel.interface.buffers.iter().all(|used| {
                slices(used.binding).is_some_and(|(first, next)| first.nth(a.runs).is(next))
            })
    };
    for row in work.chunk_by(carries_on) {
        let (Work { first, items, .. }, runs) = (row[0], row.iter().map(|work| work.runs).sum());
        let slices = kernel
            .interface
            .buffers
            .iter()
            .map(|used| at.slice(first, used.binding));
        let origin = kernel.interface.report_index.map(|_| {
            let seats = row.iter().flat_map(|&Work { first, runs, .. }| {
                (first.nth..first.nth + runs).map(move |nth| Seat { nth, ..first })
            });
            let number = origins.len() as u32;
            origins.extend(seats.map(|seat| at.member(seat).job));
            [number, 1]
        });
        writer.push(
            runs,
            items,
            slices
                .map(|slice| slice.map_or([0, 0], |slice| [slice.start, slice.len]))
                .chain(origin),
        );
    }
    let (table, workgroups, layers) = writer.finish(max_layers);
    Draft {
        pipeline,
        seat: work[0].first,
        table,
        table_bytes: 0,
        workgroups,
        layers,
    }
}
