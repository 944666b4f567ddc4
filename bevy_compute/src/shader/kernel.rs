//! Picks a shader's entry point and finds out what it does.

use naga::{
    AddressSpace, Binding, Block, BuiltIn, EntryPoint, Function, Handle, Module, ShaderStage,
    Statement, Type, TypeInner,
    compact::{KeepUnused, compact},
    proc::Layouter,
    valid::{Capabilities, ModuleInfo, ValidationFlags, Validator},
};

use super::compose::undecorated;

/// A valid module with one entry point and nothing that it does not use.
pub(super) struct Kernel {
    pub module: Module,
    pub info: ModuleInfo,
}

impl Kernel {
    /// Says what is wrong with `name`, as the rest of a sentence about the shader.
    pub fn select(module: &mut Module, name: Option<&str>) -> Result<(), String> {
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
            (1, _) => Ok(()),
            _ if names.is_empty() => Err("has no `@compute` function".into()),
            (_, Some(name)) => Err(format!("has no entry point `{name}`, only {names}")),
            (_, None) => Err(format!(
                "has the entry points {names}; name one in `Compute::entry_point` or `Compute::passes`"
            )),
        }
    }

    /// `module` has been through [`select`](Self::select).
    pub fn new(mut module: Module, capabilities: Capabilities) -> Result<Self, String> {
        compact(&mut module, KeepUnused::No);
        let info = validate(&module, capabilities)?;
        Ok(Self { module, info })
    }

    pub fn entry(&self) -> &EntryPoint {
        &self.module.entry_points[0]
    }

    /// wgpu does not check this, and a driver need not. As in WebGPU, each variable is padded to 16 bytes.
    pub fn check_workgroup_memory(&self, limits: &wgpu::Limits) -> Result<(), String> {
        let variables = self
            .module
            .global_variables
            .iter()
            .filter(|(_, variable)| variable.space == AddressSpace::WorkGroup);
        let sizes = variables.map(|(_, variable)| {
            self.module.types[variable.ty]
                .inner
                .size(self.module.to_ctx())
        });
        let (bytes, limit): (u64, _) = (
            sizes.map(|size| u64::from(size).next_multiple_of(16)).sum(),
            limits.max_compute_workgroup_storage_size,
        );
        if bytes > limit.into() {
            return Err(format!(
                "it takes {bytes} bytes of workgroup memory, and this device's limit is {limit}"
            ));
        }
        Ok(())
    }

    /// A browser is given the module as WGSL, which naga writes with no `@align` or `@size`.
    pub fn check_natural_layouts(&self) -> Result<(), String> {
        let mut layouts = Layouter::default();
        layouts
            .update(self.module.to_ctx())
            .map_err(|error| error.to_string())?;
        let is_natural = |&(handle, ty): &(Handle<Type>, &Type)| {
            let TypeInner::Struct { members, span } = &ty.inner else {
                return true;
            };
            let end = members.iter().try_fold(0, |end, member| {
                let layout = layouts[member.ty];
                (layout.alignment.round_up(end) == member.offset)
                    .then_some(member.offset + layout.size)
            });
            ty.name.as_ref().is_none_or(|name| name.starts_with("__"))
                || end.is_some_and(|end| layouts[handle].alignment.round_up(end) == *span)
        };
        self.module
            .types
            .iter()
            .find(|entry| !is_natural(entry))
            .map_or(Ok(()), |(_, ty)| {
                Err(format!(
                    "on the web, `{}` cannot have `@align` or `@size`; fill the gap with members",
                    undecorated(ty.name.as_deref())
                ))
            })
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
    pub fn cooperates(&self) -> bool {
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
