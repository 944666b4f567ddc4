//! Turns a job's passes into a plan and its inputs.

use std::any::TypeId;

use super::{
    binding_set::BindingSet,
    field::AnyField,
    layout::{Binding, JobLayout},
    passes::{self, KernelKey, MAX_PASSES, Pass, Passes, Step},
    plan::{Dispatch, Extent, Inputs, Op, Plan, Shared},
};
use crate::ComputeError;

impl Passes {
    /// Empties it. `None` stands for [`Plan::main`] and no inputs, and takes no allocation.
    ///
    /// `done` is the `once` kernels that have run.
    pub(crate) fn compile(
        &mut self,
        job: TypeId,
        layout: &JobLayout,
        done: &[KernelKey],
    ) -> Result<Option<(Plan, Inputs)>, ComputeError> {
        if let Some(error) = self.refusal.take() {
            self.take_steps();
            return Err(error);
        }
        if self.take_if_main() {
            return Ok(None);
        }
        let mut compiler = Compiler {
            job,
            layout,
            done,
            plan: Plan::default(),
            inputs: Inputs::default(),
        };
        let (ops, _) = compiler
            .steps(self.take_steps())
            .map_err(|problem| layout.invalid_passes(problem))?;
        Ok(Some((
            Plan {
                ops,
                ..compiler.plan
            },
            compiler.inputs,
        )))
    }
}

struct Compiler<'a> {
    job: TypeId,
    layout: &'a JobLayout,
    done: &'a [KernelKey],
    plan: Plan,
    inputs: Inputs,
}

impl Compiler<'_> {
    /// Also returns how many steps they are with repeats counted out.
    fn steps(&mut self, steps: Vec<Step>) -> Result<(Vec<Op>, u64), String> {
        let (mut ops, mut total) = (Vec::new(), 0);
        for step in steps {
            let mut count = 1;
            let op = match step {
                Step::Repeat(0, _) => continue,
                Step::Repeat(times, body) => match self.steps(body)? {
                    (_, 0) => continue,
                    (body, each) => {
                        count = u64::from(times) * each;
                        Op::Repeat(times, body)
                    }
                },
                Step::Dispatch(pass) if pass.once && self.done.contains(&entry_of(&pass)) => {
                    continue;
                }
                Step::Dispatch(pass) => Op::Dispatch(self.dispatch(pass)?),
                Step::Swap(a, b) => Op::Swap(self.target(a, |_| true)?, self.target(b, |_| true)?),
                Step::Copy(from, to) => Op::Copy {
                    from: self.buffer(from)?,
                    to: self.target(to, is_buffer)?,
                },
                Step::Clear(field) => Op::Clear(self.target(field, is_buffer)?),
                Step::CopyFrom(entity, from, to) => {
                    self.inputs.reads.push(Shared::Job(entity, from.job));
                    Op::CopyFrom {
                        source: push(&mut self.inputs.sources, (entity, from)),
                        to: self.target(to, is_buffer)?,
                    }
                }
                Step::WriteMesh(from, mesh) => {
                    self.inputs.writes.push(Shared::Mesh(mesh));
                    Op::WriteMesh {
                        from: self.buffer(from)?,
                        mesh: push(&mut self.inputs.meshes, mesh),
                    }
                }
                Step::Custom(pass) => Op::Custom(push(&mut self.inputs.customs, pass)),
            };
            total += count;
            if total > MAX_PASSES {
                return Err(format!(
                    "a run has at most {MAX_PASSES} steps; spread them over several"
                ));
            }
            ops.push(op);
        }
        Ok((ops, total))
    }

    fn dispatch(&mut self, pass: Pass) -> Result<Dispatch, String> {
        let extent = match pass.extent {
            None => Extent::Implied,
            Some(passes::Extent::Items(count)) => {
                Extent::Items(push(&mut self.inputs.counts, count))
            }
            Some(passes::Extent::Workgroups(count)) => {
                Extent::Workgroups(push(&mut self.inputs.counts, count))
            }
            Some(passes::Extent::Indirect(field)) => Extent::Indirect(self.buffer(field)?),
            Some(passes::Extent::Field(field)) => {
                let has_items = |binding: &Binding| binding.is_image() || binding.shape.is_array();
                Extent::Field(self.binding(field, has_items, "has no elements to run over")?)
            }
        };
        let mips = pass
            .mips
            .iter()
            .map(|&(field, level)| Ok((self.binding(field, |_| true, "")?, level)));
        let mips = mips.collect::<Result<_, String>>()?;
        self.plan.once.extend(pass.once.then(|| entry_of(&pass)));
        let kernel = KernelKey {
            indirect: matches!(extent, Extent::Indirect(_)),
            ..pass.kernel
        };
        Ok(Dispatch {
            kernel: push(&mut self.plan.kernels, kernel),
            once: pass.once,
            extent,
            mips,
        })
    }

    fn buffer(&self, field: AnyField) -> Result<usize, String> {
        self.binding(
            field,
            is_buffer,
            "is an image, and that step needs a storage field",
        )
    }

    fn target(&mut self, field: AnyField, fits: fn(&Binding) -> bool) -> Result<usize, String> {
        let binding = self.binding(
            field,
            fits,
            "is an image, and that step needs a storage field",
        )?;
        self.binding(
            field,
            |binding| binding.counter.is_none(),
            "can only be appended to",
        )?;
        self.plan.overwritten |= BindingSet::of(binding);
        Ok(binding)
    }

    fn binding(
        &self,
        field: AnyField,
        fits: fn(&Binding) -> bool,
        otherwise: &str,
    ) -> Result<usize, String> {
        let index = self
            .layout
            .binding_of(field.position)
            .filter(|_| field.job == self.job);
        let index = index.ok_or("they name a field of another job type; only `copy_from` can")?;
        let binding = &self.layout.bindings[index];
        if fits(binding) {
            Ok(index)
        } else {
            Err(format!("`{}` {otherwise}", binding.name))
        }
    }
}

/// Without its defs and constants, so that changing those does not repeat a `once`.
fn entry_of(pass: &Pass) -> KernelKey {
    let KernelKey {
        shader,
        entry_point,
        ..
    } = pass.kernel.clone();
    KernelKey {
        shader,
        entry_point,
        ..KernelKey::default()
    }
}

fn is_buffer(binding: &Binding) -> bool {
    !binding.is_image()
}

/// Returns its index.
fn push<T>(list: &mut Vec<T>, item: T) -> usize {
    list.push(item);
    list.len() - 1
}
