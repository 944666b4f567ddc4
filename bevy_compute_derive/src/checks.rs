//! Finds attributes that are well formed but contradict each other.

use crate::{
    attributes::{Flag, Kind, is_one_of},
    errors::Errors,
    model::{Bound, Job, name_of},
};

/// The runtime keeps sets of bindings in a `u64`.
const MAX_BINDINGS: usize = 64;

const CONTRADICTIONS: [(&str, &str); 6] = [
    ("read_only", "atomic"),
    ("read_only", "clear"),
    ("read_only", "append"),
    ("append", "clear"),
    ("append", "len"),
    ("append", "dispatch"),
];

pub fn check(job: &Job, errors: &mut Errors) {
    if let Some(lifetime) = job.input.generics.lifetimes().next() {
        errors.at(lifetime, "a job owns its data; remove the lifetime");
    }
    check_indices(job, errors);
    for bound in &job.bound {
        check_flags(bound, errors);
        check_len(job, bound, errors);
        check_append(job, bound, errors);
    }
    for extra in job
        .bound
        .iter()
        .filter_map(|bound| bound.binding.flags.get("dispatch"))
        .skip(1)
    {
        errors.at(
            &extra.name,
            "only one field can set the item count; remove `dispatch` from the others",
        );
    }
}

fn check_indices(job: &Job, errors: &mut Errors) {
    let merges = |bound: &Bound| bound.binding.kind == Kind::Uniform && bound.field.is_some();
    let mut firsts: Vec<&Bound> = Vec::new();
    for bound in &job.bound {
        let index = bound.binding.index;
        match firsts.iter().find(|first| first.binding.index == index) {
            Some(first) if merges(first) && merges(bound) => {}
            Some(_) => errors.at(
                &bound.binding.token,
                format!("binding {index} is taken; write another number (only `#[uniform]` fields can share one)"),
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
    let (kind, flags) = (bound.binding.kind, &bound.binding.flags);
    for Flag { name, .. } in flags
        .given
        .iter()
        .filter(|flag| !is_one_of(&flag.name, kind.flags()))
    {
        let attribute = kind.attribute();
        errors.at(
            name,
            format!(
                "`#[{attribute}]` does not take `{name}`; remove it, or use a `#[storage]` field"
            ),
        );
    }
    for (first, second) in CONTRADICTIONS {
        if let (true, Some(flag)) = (flags.has(first), flags.get(second)) {
            errors.at(
                &flag.name,
                format!("`{second}` contradicts `{first}`; remove one"),
            );
        }
    }
}

fn check_len(job: &Job, bound: &Bound, errors: &mut Errors) {
    let Some(member) = bound.binding.flags.field("len") else {
        return;
    };
    let source_of = |link: &Bound| job.named_by(link, "len").map(|(_, source)| source);
    let name = name_of(member);
    let Some(source) = source_of(bound).filter(|source| source.binding.kind == Kind::Storage)
    else {
        return errors.at(
            member,
            format!("`{name}` is not a `#[storage]` field of this struct; name one"),
        );
    };
    let mut chain =
        std::iter::successors(Some(source), |link| source_of(link)).take(job.bound.len());
    if chain.any(|link| std::ptr::eq(link, bound)) {
        errors.at(
            member,
            format!("`len = {name}` leads back to this field; name an array that you fill"),
        );
    }
}

fn check_append(job: &Job, bound: &Bound, errors: &mut Errors) {
    let Some(member) = bound.binding.flags.field("append") else {
        return;
    };
    let is_counter = |(_, counter): (usize, &Bound)| {
        counter.binding.kind == Kind::Storage && !counter.binding.flags.has("read_only")
    };
    if !job.named_by(bound, "append").is_some_and(is_counter) {
        let name = name_of(member);
        errors.at(
            member,
            format!("`{name}` is not a writable storage field; add `#[storage(N)] {name}: u32`"),
        );
    }
}
