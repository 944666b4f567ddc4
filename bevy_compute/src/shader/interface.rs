//! Picks a shader's entry point and works out how to dispatch it.

use naga::{
    AddressSpace, ArraySize, Binding, Block, BuiltIn, EntryPoint, Expression, Function, Handle,
    Module, ShaderStage, Statement, Type, TypeInner,
    compact::{KeepUnused, compact},
    valid::{Capabilities, ModuleInfo, ValidationFlags, Validator},
};

use crate::{
    ComputeError,
    declare::{layout::JobLayout, shape::ShapeKind},
};

/// A valid module with one entry point and nothing that it does not use.
pub(super) struct Kernel {
    pub module: Module,
    pub info: ModuleInfo,
}

impl Kernel {
    pub fn select(
        mut module: Module,
        name: Option<&str>,
        capabilities: Capabilities,
    ) -> Result<Self, String> {
        module
            .entry_points
            .retain(|entry| entry.stage == ShaderStage::Compute);
        let names: Vec<_> = module
            .entry_points
            .iter()
            .map(|e| format!("`{}`", e.name))
            .collect();
        let names = names.join(", ");
        module
            .entry_points
            .retain(|entry| name.is_none_or(|name| entry.name == name));
        match (module.entry_points.len(), name) {
            (1, _) => {}
            _ if names.is_empty() => return Err("it has no `@compute` function".into()),
            (_, Some(name)) => return Err(format!("it has no entry point `{name}`, only {names}")),
            (_, None) => {
                return Err(format!(
                    "it has the entry points {names}; name one in `Compute::entry_point`"
                ));
            }
        }

        reject_unsupported(&module)?;
        compact(&mut module, KeepUnused::No);
        let info = validate(&module, capabilities)?;
        Ok(Self { module, info })
    }

    pub fn entry(&self) -> &EntryPoint {
        &self.module.entry_points[0]
    }

    /// The entry point's inputs in order, with the members of struct arguments spread out.
    pub fn builtins(&self) -> Vec<(BuiltIn, Handle<Type>)> {
        let mut inputs = Vec::new();
        for argument in &self.entry().function.arguments {
            match &self.module.types[argument.ty].inner {
                TypeInner::Struct { members, .. } => {
                    inputs.extend(members.iter().map(|member| (&member.binding, member.ty)));
                }
                _ => inputs.push((&argument.binding, argument.ty)),
            }
        }
        let builtin = |(binding, ty): (&Option<Binding>, _)| match binding {
            Some(Binding::BuiltIn(builtin)) => Some((*builtin, ty)),
            _ => None,
        };
        inputs.into_iter().filter_map(builtin).collect()
    }

    /// Whether its invocations can tell who else is in their workgroup.
    fn cooperates(&self) -> bool {
        let about_subgroups = |&(builtin, _): &(BuiltIn, _)| {
            use BuiltIn::{NumSubgroups, SubgroupId, SubgroupInvocationId, SubgroupSize};
            matches!(
                builtin,
                NumSubgroups | SubgroupId | SubgroupInvocationId | SubgroupSize
            )
        };
        let mut variables = self.module.global_variables.iter();
        variables.any(|(_, variable)| variable.space == AddressSpace::WorkGroup)
            || self.builtins().iter().any(about_subgroups)
            || functions(&self.module).any(|function| synchronizes(&function.body))
    }
}

pub(super) fn validate(module: &Module, capabilities: Capabilities) -> Result<ModuleInfo, String> {
    let result = Validator::new(ValidationFlags::all(), capabilities).validate(module);
    result.map_err(|error| {
        let first: &dyn std::error::Error = error.as_inner();
        let causes = std::iter::successors(Some(first), |error| error.source());
        causes
            .map(ToString::to_string)
            .collect::<Vec<_>>()
            .join(": ")
    })
}

/// What naga_oil does not carry over intact when it copies a module.
fn reject_unsupported(module: &Module) -> Result<(), String> {
    let overridden_length = |(_, ty): (_, &Type)| {
        matches!(
            ty.inner,
            TypeInner::Array {
                size: ArraySize::Pending(_),
                ..
            }
        )
    };
    if module
        .entry_points
        .iter()
        .any(|entry| entry.workgroup_size_overrides.is_some())
        || module.types.iter().any(overridden_length)
    {
        return Err(
            "an `override` cannot set `@workgroup_size` or an array's length; use a \
                    `const` or a shader def"
                .into(),
        );
    }
    let mut expressions = functions(module).flat_map(|function| function.expressions.iter());
    let mut types = module.types.iter();
    if expressions.any(|(_, e)| matches!(e, Expression::CooperativeLoad { .. }))
        || types.any(|(_, ty)| matches!(ty.inner, TypeInner::CooperativeMatrix { .. }))
    {
        return Err("cooperative matrices are not supported".into());
    }
    Ok(())
}

fn functions(module: &Module) -> impl Iterator<Item = &Function> {
    let entries = module.entry_points.iter().map(|entry| &entry.function);
    module
        .functions
        .iter()
        .map(|(_, function)| function)
        .chain(entries)
}

fn synchronizes(block: &Block) -> bool {
    block.iter().any(|statement| match statement {
        Statement::Block(block) => synchronizes(block),
        Statement::If { accept, reject, .. } => synchronizes(accept) || synchronizes(reject),
        Statement::Switch { cases, .. } => cases.iter().any(|case| synchronizes(&case.body)),
        Statement::Loop {
            body, continuing, ..
        } => synchronizes(body) || synchronizes(continuing),
        Statement::ControlBarrier(_)
        | Statement::MemoryBarrier(_)
        | Statement::WorkGroupUniformLoad { .. }
        | Statement::SubgroupBallot { .. }
        | Statement::SubgroupGather { .. }
        | Statement::SubgroupCollectiveOperation { .. } => true,
        _ => false,
    })
}

/// What the executor needs to know about a rewritten shader.
pub(crate) struct Interface {
    /// The bindings that the entry point uses, in the order of the job table's columns.
    pub used: Vec<UsedBinding>,
    /// A `@binding` number that none of them has.
    pub table_index: u32,
    pub workgroup_size: [u32; 3],
    /// A cooperative kernel runs whole workgroups; any other runs exactly its items.
    pub cooperative: bool,
    pub fusable: bool,
    /// The binding whose extent is the item count. Without one there is a single item.
    pub dispatched: Option<usize>,
}

#[derive(Clone, Copy)]
pub(crate) struct UsedBinding {
    /// Its place in the job's layout.
    pub binding: usize,
    /// Its `@binding` number.
    pub index: u32,
}

impl Interface {
    pub(super) fn reflect(kernel: &Kernel, layout: &JobLayout) -> Result<Self, ComputeError> {
        let is_used = |used: &UsedBinding| {
            let mut variables = kernel.module.global_variables.iter();
            variables.any(|(_, v)| v.binding.is_some_and(|place| place.binding == used.index))
        };
        let used: Vec<_> = (layout.bindings.iter().enumerate())
            .map(|(binding, b)| UsedBinding {
                binding,
                index: b.index,
            })
            .filter(is_used)
            .collect();
        let workgroup_size = kernel.entry().workgroup_size;
        let dispatched = dispatched(layout, workgroup_size).map_err(|advice| {
            let job = layout.name.clone();
            ComputeError::NoItemCount { job, advice }
        })?;
        Ok(Self {
            table_index: (0..)
                .find(|&i| used.iter().all(|u| u.index != i))
                .unwrap_or(0),
            workgroup_size,
            cooperative: kernel.cooperates(),
            fusable: used
                .iter()
                .all(|u| layout.bindings[u.binding].shape.kind != ShapeKind::Tailed),
            dispatched,
            used,
        })
    }

    /// How many units a job of `items` takes. A unit is a workgroup if the kernel cooperates, and
    /// an invocation if it does not.
    pub fn units(&self, items: u32) -> u32 {
        if self.cooperative {
            items.div_ceil(self.workgroup_size[0])
        } else {
            items
        }
    }

    pub fn units_per_workgroup(&self) -> u32 {
        if self.cooperative {
            1
        } else {
            self.workgroup_size.iter().product()
        }
    }
}

fn dispatched(layout: &JobLayout, workgroup_size: [u32; 3]) -> Result<Option<usize>, String> {
    if let Some(flagged) = layout.bindings.iter().position(|b| b.flags.dispatch) {
        return Ok(Some(flagged));
    }
    let arrays: Vec<_> = (layout.bindings.iter())
        .filter(|binding| !binding.flags.uniform && binding.shape.is_array())
        .collect();
    let Some(first) = arrays.first() else {
        return match workgroup_size {
            [1, 1, 1] => Ok(None),
            _ => Err(
                "it has no array to count; add one, or write `@workgroup_size(1)` to run once"
                    .into(),
            ),
        };
    };
    let one_extent = arrays.iter().all(|array| array.extent == first.extent);
    if one_extent && arrays.iter().any(|array| array.flags.writable()) {
        return Ok(Some(first.extent));
    }
    let names: Vec<_> = arrays
        .iter()
        .map(|array| format!("`{}`", array.name))
        .collect();
    Err(format!(
        "add `dispatch` to the field that has one element for each invocation ({})",
        names.join(" or ")
    ))
}
