//! A set of one job's bindings.

use std::ops::{BitAnd, BitOr, BitOrAssign, Sub};

/// Bindings by their place in the job's layout. The derive allows no more than fit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct BindingSet(u64);

impl BindingSet {
    pub const EMPTY: Self = Self(0);

    pub fn of(binding: usize) -> Self {
        Self(1 << binding)
    }

    pub fn is_empty(self) -> bool {
        self == Self::EMPTY
    }

    pub fn contains(self, binding: usize) -> bool {
        self.intersects(Self::of(binding))
    }

    pub fn intersects(self, other: Self) -> bool {
        !(self & other).is_empty()
    }

    pub fn len(self) -> usize {
        self.0.count_ones() as usize
    }

    pub fn iter(mut self) -> impl Iterator<Item = usize> {
        std::iter::from_fn(move || {
            let lowest = (!self.is_empty()).then(|| self.0.trailing_zeros() as usize)?;
            self.0 &= self.0 - 1;
            Some(lowest)
        })
    }
}

impl FromIterator<usize> for BindingSet {
    fn from_iter<I: IntoIterator<Item = usize>>(bindings: I) -> Self {
        bindings
            .into_iter()
            .map(Self::of)
            .fold(Self::EMPTY, Self::bitor)
    }
}

impl BitOr for BindingSet {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitOrAssign for BindingSet {
    fn bitor_assign(&mut self, other: Self) {
        *self = *self | other;
    }
}

impl BitAnd for BindingSet {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl Sub for BindingSet {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }
}
