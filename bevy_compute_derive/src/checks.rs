//! Finds attributes that are well formed but contradict each other.

use crate::{
    attributes::Space,
    errors::Errors,
    model::{Bound, Job, name_of},
};

/// The runtime keeps sets of bindings in a `u64`.
const MAX_BINDINGS: usize = 64;

pub fn check(job: &Job, errors: &mut Errors) {
    if let Some(lifetime) = job.input.generics.lifetimes().next() {
        let message = "a job owns its data; remove the lifetime";
        errors.at(lifetime, message);
    }
    check_indices(job, errors);
    for bound in &job.bound {
        check_flags(bound, errors);
        check_len(job, bound, errors);
    }
    let dispatched = job.bound.iter().filter_map(|b| b.flags.dispatch.as_ref());
    for extra in dispatched.skip(1) {
        let message = "only one field can set the item count; remove `dispatch` from the others";
        errors.at(extra, message);
    }
}

fn check_indices(job: &Job, errors: &mut Errors) {
    let merges = |bound: &Bound| bound.binding.space == Space::Uniform && bound.field.is_some();
    let mut firsts: Vec<&Bound> = Vec::new();
    for bound in &job.bound {
        let index = bound.binding.index;
        match firsts.iter().find(|first| first.binding.index == index) {
            Some(first) if merges(first) && merges(bound) => {}
            Some(_) => errors.at(
                &bound.binding.token,
                format!(
                    "binding {index} is taken; write another number (only `#[uniform]` fields \
                     can share one)"
                ),
            ),
            None => firsts.push(bound),
        }
    }
    if let Some(extra) = firsts.get(MAX_BINDINGS) {
        let message =
            format!("a job has at most {MAX_BINDINGS} bindings; give uniforms the same number");
        errors.at(&extra.binding.token, message);
    }
}

fn check_flags(bound: &Bound, errors: &mut Errors) {
    let flags = &bound.flags;
    if bound.binding.space == Space::Uniform {
        for flag in flags.tokens() {
            let index = bound.binding.index;
            let message = format!(
                "`{flag}` is for storage fields; remove it, or write `#[storage({index}, ..)]`"
            );
            errors.at(flag, message);
        }
    } else if flags.read_only.is_some() {
        for flag in [&flags.staging, &flags.clear, &flags.len]
            .into_iter()
            .flatten()
        {
            let message =
                format!("`{flag}` is for fields that the shader writes; remove it or `read_only`");
            errors.at(flag, message);
        }
    }
}

fn check_len(job: &Job, bound: &Bound, errors: &mut Errors) {
    let Some(member) = &bound.flags.len_of else {
        return;
    };
    let source_of =
        |bound: &Bound| Some(&job.bound[job.position_of(bound.flags.len_of.as_ref()?)?]);
    let name = name_of(member);

    let Some(source) = source_of(bound).filter(|source| source.binding.space == Space::Storage)
    else {
        let message = format!("`{name}` is not a `#[storage]` field of this struct; name one");
        return errors.at(member, message);
    };
    if std::iter::successors(Some(source), |link| source_of(link))
        .take(job.bound.len())
        .any(|link| std::ptr::eq(link, bound))
    {
        let message =
            format!("`len = {name}` leads back to this field; name an array that you fill");
        errors.at(member, message);
    }
}
