//! Checks a job's bindings against the variables of its shader.

use naga::{
    AddressSpace, ArraySize, GlobalVariable, Handle, ImageClass, Module, ScalarKind, StorageAccess,
    Type, TypeInner,
};

use super::{
    compose::{is_report, undecorated},
    members::{compare_declared, compare_padding},
};
use crate::declare::{
    codec::Backing,
    job::Kind,
    layout::{Binding, JobLayout, Member},
    shape::{Shape, ShapeKind},
    wgsl_type::{Declaration, Structs},
};

/// Finds the `@binding` number of each of the job's bindings that `module` declares, whether its
/// entry point uses them or not.
pub(super) fn locate(layout: &JobLayout, module: &Module) -> Result<Vec<Option<u32>>, Vec<String>> {
    let declared: Vec<_> = (module.global_variables.iter())
        .filter(|(_, variable)| !is_report(variable))
        .filter_map(|(_, variable)| {
            Some((undecorated(variable.name.as_deref()), variable.binding?))
        })
        .collect();
    let mut problems = Vec::new();
    let locate = |binding: &Binding| {
        let name = &binding.field().name;
        let found = declared
            .iter()
            .find(|(variable, place)| match binding.index {
                Some(index) => place.group == 0 && place.binding == index,
                None => variable == name,
            });
        if found.is_none() && layout.by_name {
            let names: Vec<_> = declared
                .iter()
                .map(|(name, _)| format!("`{name}`"))
                .collect();
            let others = if names.is_empty() {
                "none".into()
            } else {
                names.join(", ")
            };
            problems.push(format!(
                "the shader has no variable `{name}`; it has {others}"
            ));
        }
        found.map(|(_, place)| place.binding)
    };
    let indices = layout.bindings.iter().map(locate).collect();
    if problems.is_empty() {
        Ok(indices)
    } else {
        Err(problems)
    }
}

/// `module` holds only what the entry point uses. Returns every problem, not just the first.
///
/// Where `exact` is false, a variable may only read what its field allows it to write.
pub(super) fn check(
    layout: &JobLayout,
    module: &Module,
    indices: &[Option<u32>],
    exact: bool,
) -> Vec<String> {
    let problem = |(_, variable): (_, &GlobalVariable)| {
        let name = undecorated(variable.name.as_deref());
        let Some(place) = variable.binding else {
            let immediate = variable.space == AddressSpace::Immediate;
            return immediate.then(|| format!("`{name}` is `var<immediate>`; make it a uniform"));
        };
        let (group, index) = (place.group, place.binding);
        match indices
            .iter()
            .position(|&at| at == Some(index))
            .map(|b| &layout.bindings[b])
        {
            _ if group != 0 => Some(format!(
                "`{name}` is in `@group({group})`; a job's bindings are all in `@group(0)`"
            )),
            None => Some(format!(
                "no field is bound to `{name}`, at `@binding({index})`"
            )),
            Some(binding) => (compare(binding, variable, module, exact).err()).map(|problem| {
                format!("field `{}` and variable `{name}`: {problem}", binding.name)
            }),
        }
    };
    module
        .global_variables
        .iter()
        .filter(|(_, variable)| !is_report(variable))
        .filter_map(problem)
        .collect()
}

fn compare(
    binding: &Binding,
    variable: &GlobalVariable,
    module: &Module,
    exact: bool,
) -> Result<(), String> {
    const UNIFORM: &str = "`var<uniform>`";
    const READ: &str = "`var<storage, read>`";
    const READ_WRITE: &str = "`var<storage, read_write>`";
    const TEXTURE: &str = "a sampled texture";
    const READ_IMAGE: &str = "a storage texture with `read`";
    const WRITE_IMAGE: &str = "a storage texture that is written";
    const SAMPLER: &str = "a `sampler`";

    let flags = binding.flags;
    let (attribute, allowed): (_, &[_]) = match (flags.kind, flags.read_only) {
        (Kind::Storage, read_only) if binding.index.is_none() => match binding.backing {
            _ if read_only => ("a value that is only read", &[READ]),
            Backing::Plain => ("a value", &[READ_WRITE, READ, UNIFORM]),
            _ => ("a `GpuVec`", &[READ_WRITE, READ]),
        },
        (Kind::Uniform, _) => ("a `uniform` field", &[UNIFORM]),
        (Kind::Storage, true) => ("a `storage` field with `read_only`", &[READ]),
        (Kind::Storage, false) if exact || binding.counter.is_some() => {
            ("a `storage` field without `read_only`", &[READ_WRITE])
        }
        (Kind::Storage, false) => ("a `storage` field", &[READ_WRITE, READ]),
        (Kind::Texture, _) => ("a `texture` field", &[TEXTURE]),
        (Kind::StorageTexture, true) => {
            ("a `storage_texture` field with `read_only`", &[READ_IMAGE])
        }
        (Kind::StorageTexture, false) => ("a `storage_texture` field", &[WRITE_IMAGE, READ_IMAGE]),
        (Kind::Sampler, _) => ("a `sampler` field", &[SAMPLER]),
    };
    let found = match (variable.space, &module.types[variable.ty].inner) {
        (_, TypeInner::BindingArray { .. }) => "a binding array, which is not supported",
        (AddressSpace::Uniform, _) => UNIFORM,
        (AddressSpace::Storage { access }, _) if access.contains(StorageAccess::STORE) => {
            READ_WRITE
        }
        (AddressSpace::Storage { .. }, _) => READ,
        (_, TypeInner::Sampler { comparison: false }) => SAMPLER,
        (_, TypeInner::Image { class, .. }) => match class {
            ImageClass::Sampled { multi: false, .. } | ImageClass::Depth { multi: false } => {
                TEXTURE
            }
            ImageClass::Storage { access, .. } if *access == StorageAccess::LOAD => READ_IMAGE,
            ImageClass::Storage { .. } => WRITE_IMAGE,
            _ => "a kind of texture that is not supported",
        },
        _ => "of a type that is not supported",
    };
    if !allowed.contains(&found) {
        return Err(format!(
            "{attribute} is {}, but the variable is {found}",
            allowed[0]
        ));
    }
    if binding.is_image() {
        return Ok(());
    }

    match &module.types[variable.ty].inner {
        TypeInner::Struct { members, .. }
            if members.len() == binding.members.len() && members.len() > 1 =>
        {
            for (ours, theirs) in binding.members.iter().zip(members) {
                let about = |problem| {
                    let name = undecorated(theirs.name.as_deref());
                    format!("for `{}` and member `{name}`, {problem}", ours.name)
                };
                same_bytes("the offset", ours.offset, theirs.offset as usize).map_err(about)?;
                compare_field(ours, theirs.ty, module).map_err(about)?;
            }
            compare_shapes(&binding.shape, variable.ty, module)?;
        }
        _ if binding.members.len() > 1 => compare_shapes(&binding.shape, variable.ty, module)?,
        _ => compare_field(binding.field(), variable.ty, module)?,
    }
    compare_padding(binding, variable.ty, module)
}

fn compare_field(field: &Member, ty: Handle<Type>, module: &Module) -> Result<(), String> {
    compare_shapes(&field.codec.shape, ty, module)?;
    match field.declaration {
        Declaration::Buffer { ty: write, .. } => {
            compare_declared(&write(false, &mut Structs::default()), ty, module)
        }
        Declaration::Unknown | Declaration::Image(_) => Ok(()),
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
    same_scalar(shape.scalar, scalar_in(ty, module))
}

pub(super) fn same_scalar(
    rust: Option<ScalarKind>,
    shader: Option<ScalarKind>,
) -> Result<(), String> {
    match (rust, shader) {
        (Some(ours), Some(theirs)) if ours != theirs => Err(format!(
            "Rust holds {} and the shader {}",
            scalar_name(ours),
            scalar_name(theirs)
        )),
        _ => Ok(()),
    }
}

pub(super) fn same_bytes(what: &str, rust: usize, shader: usize) -> Result<(), String> {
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
pub(super) fn scalar_in(ty: Handle<Type>, module: &Module) -> Option<ScalarKind> {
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
