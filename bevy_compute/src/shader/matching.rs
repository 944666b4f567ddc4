//! Checks a job's bindings against the variables of its shader.

use naga::{
    AddressSpace, ArraySize, GlobalVariable, Handle, Module, ScalarKind, StorageAccess, Type,
    TypeInner,
};

use super::compose::plain_name;
use crate::declare::{
    layout::{Binding, JobLayout},
    shape::{Shape, ShapeKind},
};

/// The `@binding` numbers of group 0, whether the entry point uses them or not.
pub(super) fn declared_bindings(module: &Module) -> Vec<u32> {
    let bindings = module
        .global_variables
        .iter()
        .filter_map(|(_, v)| v.binding);
    bindings
        .filter(|b| b.group == 0)
        .map(|b| b.binding)
        .collect()
}

/// `module` holds only what the entry point uses. Returns every problem, not just the first.
pub(super) fn check(
    layout: &JobLayout,
    module: &Module,
    declared: &[u32],
) -> Result<(), Vec<String>> {
    let mut problems = Vec::new();
    for (_, variable) in module.global_variables.iter() {
        let name = plain_name(variable.name.as_deref());
        let Some(place) = variable.binding else {
            if variable.space == AddressSpace::Immediate {
                problems.push(format!("`{name}` is `var<immediate>`; make it a uniform"));
            }
            continue;
        };
        let index = place.binding;
        let problem = match layout.bindings.iter().find(|b| b.index == index) {
            _ if place.group != 0 => Some(format!(
                "`{name}` is in `@group({})`; a job's bindings are all in `@group(0)`",
                place.group
            )),
            None => Some(format!(
                "no field is bound to `{name}`, at `@binding({index})`"
            )),
            Some(binding) => compare(binding, variable, module).err().map(|problem| {
                format!("field `{}` and variable `{name}`: {problem}", binding.name)
            }),
        };
        problems.extend(problem);
    }

    for binding in layout.staging.iter().map(|b| &layout.bindings[b]) {
        if !declared.contains(&binding.index) {
            problems.push(format!(
                "field `{}` is read back, but the shader has no `@binding({})`",
                binding.name, binding.index
            ));
        }
    }
    if problems.is_empty() {
        Ok(())
    } else {
        Err(problems)
    }
}

fn compare(binding: &Binding, variable: &GlobalVariable, module: &Module) -> Result<(), String> {
    const UNIFORM: &str = "`var<uniform>`";
    const READ: &str = "`var<storage, read>`";
    const READ_WRITE: &str = "`var<storage, read_write>`";

    let (wanted, attribute) = match (binding.flags.uniform, binding.flags.read_only) {
        (true, _) => (UNIFORM, "a `uniform` field"),
        (false, true) => (READ, "a `storage` field with `read_only`"),
        (false, false) => (READ_WRITE, "a `storage` field without `read_only`"),
    };
    let found = match variable.space {
        AddressSpace::Uniform => UNIFORM,
        AddressSpace::Storage { access } if access.contains(StorageAccess::STORE) => READ_WRITE,
        AddressSpace::Storage { .. } => READ,
        _ => "not a buffer",
    };
    if found != wanted {
        return Err(format!(
            "{attribute} is {wanted}, but the variable is {found}"
        ));
    }

    match &module.types[variable.ty].inner {
        TypeInner::BindingArray { .. } => Err("binding arrays are not supported".into()),
        TypeInner::Struct { members, .. }
            if members.len() == binding.members.len() && members.len() > 1 =>
        {
            for (ours, theirs) in binding.members.iter().zip(members) {
                let about = |problem| {
                    let name = plain_name(theirs.name.as_deref());
                    format!("for `{}` and member `{name}`, {problem}", ours.name)
                };
                same_bytes("the offset", ours.offset, theirs.offset as usize).map_err(about)?;
                compare_shapes(&ours.codec.shape, theirs.ty, module).map_err(about)?;
            }
            compare_shapes(&binding.shape, variable.ty, module)
        }
        _ => compare_shapes(&binding.shape, variable.ty, module),
    }
}

fn compare_shapes(shape: &Shape, ty: Handle<Type>, module: &Module) -> Result<(), String> {
    let size = module.types[ty].inner.size(module.to_ctx()) as usize;
    match (shape.kind, runtime_array_in(ty, module)) {
        (ShapeKind::Sized { .. }, None) => {
            same_bytes("the size", shape.size(), size)?;
            // Jobs lie side by side at this stride, so padding after the value counts too.
            same_bytes(
                "the padded size",
                shape.stride,
                stride_of(ty, module) as usize,
            )?;
        }
        (ShapeKind::Sized { .. }, Some(_)) => {
            return Err(
                "the variable is a runtime-sized array, but the field has a fixed size".into(),
            );
        }
        (_, None) => {
            return Err(
                "the field is a runtime-sized array, but the variable has a fixed size".into(),
            );
        }
        (_, Some((header, stride))) => {
            same_bytes("the array's offset", shape.header, header)?;
            same_bytes("the array's stride", shape.stride, stride)?;
        }
    }
    match (shape.scalar, scalar_in(ty, module)) {
        (Some(ours), Some(theirs)) if ours != theirs => Err(format!(
            "Rust holds {} and the shader {}",
            scalar_name(ours),
            scalar_name(theirs)
        )),
        _ => Ok(()),
    }
}

fn same_bytes(what: &str, rust: usize, shader: usize) -> Result<(), String> {
    if rust == shader {
        return Ok(());
    }
    Err(format!(
        "{what} is {rust} bytes in Rust and {shader} in the shader"
    ))
}

/// The stride of an array of `ty`.
pub(super) fn stride_of(ty: Handle<Type>, module: &Module) -> u32 {
    let inner = &module.types[ty].inner;
    match *inner {
        TypeInner::Vector {
            size: naga::VectorSize::Tri,
            scalar,
        } => 4 * u32::from(scalar.width),
        _ => inner.size(module.to_ctx()),
    }
}

/// The offset and stride of the runtime-sized array that `ty` is or ends in.
fn runtime_array_in(ty: Handle<Type>, module: &Module) -> Option<(usize, usize)> {
    match &module.types[ty].inner {
        TypeInner::Array {
            size: ArraySize::Dynamic,
            stride,
            ..
        } => Some((0, *stride as usize)),
        TypeInner::Struct { members, .. } => {
            let last = members.last()?;
            let (_, stride) = runtime_array_in(last.ty, module)?;
            Some((last.offset as usize, stride))
        }
        _ => None,
    }
}

/// Atomics have none: they are how a shader works on the bits of any type.
fn scalar_in(ty: Handle<Type>, module: &Module) -> Option<ScalarKind> {
    match module.types[ty].inner {
        TypeInner::Scalar(scalar)
        | TypeInner::Vector { scalar, .. }
        | TypeInner::Matrix { scalar, .. } => (scalar.width == 4).then_some(scalar.kind),
        TypeInner::Array { base, .. } => scalar_in(base, module),
        _ => None,
    }
}

fn scalar_name(kind: ScalarKind) -> &'static str {
    match kind {
        ScalarKind::Sint => "`i32`",
        ScalarKind::Uint => "`u32`",
        _ => "`f32`",
    }
}
