//! One of the equal parts into which a job's work is split.

use std::num::NonZeroU32;

use crate::hash;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Share {
    index: u32,
    count: NonZeroU32,
}

impl Share {
    pub const WHOLE: Self = Self { index: 0, count: NonZeroU32::MIN };
    pub const MAX_COUNT: u32 = 4096;

    /// `index` counts from 0.
    pub fn new(index: u32, count: u32) -> Option<Self> {
        Some(Self { index, count: NonZeroU32::new(count)? }).filter(|_| index < count && count <= Self::MAX_COUNT)
    }

    pub fn index(self) -> u32 {
        self.index
    }

    pub fn count(self) -> u32 {
        self.count.get()
    }

    /// Of all the shares, exactly one has each name. What was sent is remembered by share, so this must never change.
    pub(crate) fn has(self, name: &[u8]) -> bool {
        self == Self::WHOLE || u32::from_be_bytes(hash::prefix(name)) % self.count == self.index
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn owners(name: &[u8], count: u32) -> Vec<u32> {
        (0..count).filter(|&index| Share::new(index, count).unwrap().has(name)).collect()
    }

    #[test]
    fn the_owners_are_pinned() {
        // BLAKE3 of nothing starts with af1349b9.
        assert_eq!(owners(b"", 1000), [0xaf13_49b9 % 1000]);
    }

    proptest! {
        #[test]
        fn each_name_has_one_owner(name: Vec<u8>, count in 1..40u32) {
            prop_assert_eq!(owners(&name, count).len(), 1);
        }
    }
}
