//! Looks inside structs that have the same size in Rust and in the shader.
//!
//! One side may spell out padding that the other leaves implied, or group the same numbers in another
//! way. So only what cannot be meant is a problem.

use naga::{ArraySize, Handle, Module, StructMember, Type, TypeInner};

use super::{
    compose::undecorated,
    matching::{same_bytes, same_scalar, scalar_in},
};
use crate::{
    declare::{
        layout::Binding,
        wgsl_type::{Parts, Written},
    },
    panics::caught,
};

/// Finding the padding takes a value, and a larger one might not fit on the stack.
const MAX_PROBED_BYTES: usize = 64 << 10;

/// A problem if each side has a number where the other has padding.
pub(super) fn compare_padding(
    binding: &Binding,
    ty: Handle<Type>,
    module: &Module,
) -> Result<(), String> {
    let bytes = binding.shape.bytes(1);
    if bytes > MAX_PROBED_BYTES {
        return Ok(());
    }
    let mut theirs = vec![false; bytes / 4];
    mark_words(ty, 0, module, &mut theirs);
    // A type that decodes itself by hand may not take the value that is made up for this.
    let ours = theirs
        .contains(&false)
        .then(|| caught(|| binding.words_in_use()).ok());
    let ours = ours.flatten().unwrap_or_default();
    let only_in = |a: &[bool], b: &[bool]| a.iter().zip(b).position(|(&a, &b)| a && !b);
    match only_in(&ours, &theirs).zip(only_in(&theirs, &ours)) {
        Some((ours, theirs)) => Err(format!(
            "the members lie differently: byte {} is padding only in the shader, and byte {} only in Rust",
            4 * ours,
            4 * theirs
        )),
        None => Ok(()),
    }
}

/// An array of any length counts as having one element.
fn mark_words(ty: Handle<Type>, offset: u32, module: &Module, words: &mut [bool]) {
    let mut mark = |offset: u32, bytes: u32| {
        let range = offset as usize / 4..(offset + bytes).div_ceil(4) as usize;
        words.get_mut(range).unwrap_or_default().fill(true);
    };
    match module.types[ty].inner {
        TypeInner::Struct { ref members, .. } => {
            for member in members
                .iter()
                .filter(|member| !is_padding(undecorated(member.name.as_deref())))
            {
                mark_words(member.ty, offset + member.offset, module, words);
            }
        }
        TypeInner::Array { base, size, stride } => {
            let len = if let ArraySize::Constant(len) = size {
                len.get()
            } else {
                1
            };
            (0..len).for_each(|index| mark_words(base, offset + index * stride, module, words));
        }
        ref matrix @ TypeInner::Matrix {
            columns,
            rows,
            scalar,
        } => {
            let stride = matrix.size(module.to_ctx()) / columns as u32;
            (0..columns as u32).for_each(|column| {
                mark(
                    offset + column * stride,
                    rows as u32 * u32::from(scalar.width),
                )
            });
        }
        ref other => mark(offset, other.size(module.to_ctx())),
    }
}

/// A problem if members of one name are in different places, or those in one place hold different
/// kinds of number.
pub(super) fn compare_declared(
    ours: &Written,
    ty: Handle<Type>,
    module: &Module,
) -> Result<(), String> {
    match (&ours.parts, &module.types[ty].inner) {
        (Parts::Members(ours), TypeInner::Struct { members, .. }) => members
            .iter()
            .try_for_each(|theirs| compare_member(ours, theirs, module)),
        (_, TypeInner::Struct { members, .. }) if members.len() == 1 => {
            compare_declared(ours, members[0].ty, module)
        }
        (Parts::Elements(element), &TypeInner::Array { base, .. }) => {
            compare_declared(element, base, module)
        }
        (Parts::Elements(element), TypeInner::Vector { .. }) => {
            compare_declared(element, ty, module)
        }
        (&Parts::Numbers(kind), _) => same_scalar(kind, scalar_in(ty, module)),
        _ => Ok(()),
    }
}

fn compare_member(
    ours: &[(String, usize, Written)],
    theirs: &StructMember,
    module: &Module,
) -> Result<(), String> {
    let (name, offset) = (undecorated(theirs.name.as_deref()), theirs.offset as usize);
    let namesake = ours
        .iter()
        .find(|(own, ..)| own == name.trim_end_matches('_'));
    let counterpart = namesake.or_else(|| ours.iter().find(|&&(_, own, _)| own == offset));
    let Some((_, own_offset, own)) =
        counterpart.filter(|(own, ..)| !is_padding(own) && !is_padding(name))
    else {
        return Ok(());
    };
    same_bytes("the offset", *own_offset, offset)
        .and_then(|()| compare_declared(own, theirs.ty, module))
        .map_err(|problem| format!("for member `{name}`, {problem}"))
}

fn is_padding(name: &str) -> bool {
    let mut words = name.split(|letter: char| !letter.is_alphabetic());
    name.starts_with('_')
        || words.any(|word| ["pad", "padding", "unused", "reserved"].contains(&word))
}
