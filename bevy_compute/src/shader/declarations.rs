//! Writes the module that declares a job type's bindings.

use std::fmt::Write;

use crate::{
    AsComputeBindGroup, ComputeError,
    declare::{
        job::Kind,
        layout::{Binding, JobLayout, Member, job_name},
        wgsl_type::{Declaration, Structs, unreserved},
    },
};

pub(super) const MODULE_NAME: &str = "bevy_compute::bindings";

/// The WGSL that a shader of the job type `C` gets from `#import bevy_compute::bindings`.
///
/// # Errors
///
/// [`ComputeError::ShaderMissing`], which names the fields that are not a [`WgslType`](crate::WgslType).
pub fn binding_declarations<C: AsComputeBindGroup>() -> Result<String, ComputeError> {
    declarations(&JobLayout::new(job_name::<C>(), C::describe()))
}

pub(super) fn declarations(layout: &JobLayout) -> Result<String, ComputeError> {
    write_module(layout).map_err(|reason| ComputeError::ShaderMissing {
        shader: MODULE_NAME.into(),
        reason,
    })
}

fn write_module(layout: &JobLayout) -> Result<String, String> {
    if layout.by_name {
        return Err("a job with no struct takes its bindings from the shader".into());
    }
    let (mut structs, mut variables, mut unknown) = (Structs::default(), String::new(), Vec::new());
    let mut merged = (1..).map(|n| {
        if n == 1 {
            "uniforms".to_owned()
        } else {
            format!("uniforms{n}")
        }
    });
    for (index, binding) in layout.bindings.iter().enumerate() {
        let is_counter = layout
            .bindings
            .iter()
            .any(|other| other.counter == Some(index));
        let mut write = |member: &Member, structs: &mut Structs| match member.declaration {
            Declaration::Buffer { ty, is_atomic } => Some(ty(is_atomic || is_counter, structs)),
            _ => {
                unknown.push(format!("`{}::{}`", layout.name, member.name));
                None
            }
        };
        let declared = match &binding.members[..] {
            [
                Member {
                    declaration: Declaration::Image(ty),
                    ..
                },
            ] => Some((variable_name(binding), (*ty).to_owned())),
            [only] => write(only, &mut structs).map(|ty| (variable_name(binding), ty.name)),
            members => {
                let names: Vec<_> = members
                    .iter()
                    .map(|member| snake_name(&member.name))
                    .collect();
                let members = members.iter().zip(&names).filter_map(|(member, name)| {
                    Some((&**name, member.offset, write(member, &mut structs)?))
                });
                let (members, name) = (members.collect(), merged.next().unwrap_or_default());
                let ty = structs.declare::<Binding>(
                    &name.replace("uniforms", "Uniforms"),
                    binding.shape.size(),
                    members,
                );
                Some((name, ty.name))
            }
        };
        if let Some(((name, ty), index)) = declared.zip(binding.index) {
            _ = writeln!(
                variables,
                "@group(0) @binding({index}) var{} {name}: {ty};",
                address_space(binding)
            );
        }
    }
    match &unknown[..] {
        [] => Ok(format!(
            "#define_import_path {MODULE_NAME}\n{}{variables}",
            structs.text
        )),
        fields => Err(format!(
            "the type of {} has no declaration. Add `#[derive(WgslType)]` to its struct, or a `WgslType` bound if it is generic",
            fields.join(" and ")
        )),
    }
}

fn address_space(binding: &Binding) -> &'static str {
    match binding.flags.kind {
        Kind::Uniform => "<uniform>",
        Kind::Storage if binding.flags.read_only => "<storage, read>",
        Kind::Storage => "<storage, read_write>",
        Kind::Texture | Kind::StorageTexture | Kind::Sampler => "",
    }
}

fn variable_name(binding: &Binding) -> String {
    let name = &binding.field().name;
    match binding.flags.kind {
        Kind::Sampler => format!("{}_sampler", snake_name(name)),
        _ => unreserved(snake_name(name)),
    }
}

/// A tuple's fields have numbers for names, and a converted uniform has its type's.
fn snake_name(name: &str) -> String {
    let last = name
        .split('<')
        .next()
        .unwrap_or(name)
        .rsplit("::")
        .next()
        .unwrap_or(name)
        .trim();
    if last.starts_with(|first: char| first.is_ascii_digit()) {
        return format!("field_{last}");
    }
    let words =
        last.char_indices()
            .map(|(place, letter)| match letter.is_uppercase() && place > 0 {
                true => format!("_{}", letter.to_lowercase()),
                false => letter.to_lowercase().to_string(),
            });
    words.collect()
}
