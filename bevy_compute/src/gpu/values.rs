//! Makes typed values of what a read brought back.

use std::ops::{Bound, RangeBounds};

use bevy::image::Image;

use crate::{
    GpuVec, ShaderValue,
    commands::{Part, Read},
    declare::codec::Codec,
    executor::answer::Outcome,
    world::{loose::Bare, replies::Arrival},
};

pub(super) fn of_field<T: 'static>(arrival: Arrival) -> Option<T> {
    let Outcome::Read {
        binding,
        elements,
        location,
    } = arrival.outcome
    else {
        return None;
    };
    let create = arrival.layout.bindings[*binding].field().codec.create;
    Some(
        *create(elements.len(), arrival.downloaded.bytes(*location))?
            .downcast()
            .ok()?,
    )
}

pub(crate) fn of_vec<T: ShaderValue>(arrival: Arrival) -> Option<Vec<T>> {
    let mut values = Vec::new();
    into_vec(arrival, &mut values).then_some(values)
}

/// As [`of_vec`], in memory that is already there.
#[expect(clippy::ptr_arg, reason = "the codec resizes it")]
pub(crate) fn into_vec<T: ShaderValue>(arrival: Arrival, values: &mut Vec<T>) -> bool {
    let Outcome::Read {
        elements, location, ..
    } = arrival.outcome
    else {
        return false;
    };
    (Codec::any_vec::<T>().decode)(values, elements.len(), arrival.downloaded.bytes(*location));
    true
}

pub(super) fn of_image(arrival: Arrival) -> Option<Image> {
    let Outcome::ReadImage(image) = arrival.outcome else {
        return None;
    };
    Some(image.to_image(arrival.downloaded))
}

pub(crate) fn read_of<T>(vec: &GpuVec<T>, elements: impl RangeBounds<usize>) -> Read {
    let start = match elements.start_bound() {
        Bound::Included(&start) => start,
        Bound::Excluded(start) => start.saturating_add(1),
        Bound::Unbounded => 0,
    };
    let end = match elements.end_bound() {
        Bound::Included(end) => end.saturating_add(1),
        Bound::Excluded(&end) => end,
        Bound::Unbounded => vec.len(),
    };
    Bare::read_of_vec(&vec.shared, Part::Elements(start..end))
}
