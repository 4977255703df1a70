//! A limit on what all the requests of one isolate buffer together. They share 128 MB.

use std::collections::BTreeMap;

use crate::time::{MINUTE, Millis};

pub const REQUEST_BODIES: usize = 32 << 20;
pub const RESPONSE_COPIES: usize = 32 << 20;

/// The platform can end a request without running its destructors, so an idle share runs out.
const SHARE_LIFE: Millis = 5 * MINUTE;

#[derive(Debug)]
pub struct Budget {
    free: usize,
    next_share: u64,
    /// For each share, its bytes and its end.
    shares: BTreeMap<u64, (usize, Millis)>,
}

impl Budget {
    pub const fn new(bytes: usize) -> Self {
        Self { free: bytes, next_share: 0, shares: BTreeMap::new() }
    }

    pub fn new_share(&mut self) -> u64 {
        self.next_share += 1;
        self.next_share
    }

    /// Adds `bytes` to a share, if that many are free.
    pub fn grow(&mut self, share: u64, bytes: usize, now: Millis) -> bool {
        if bytes > self.free {
            let abandoned = self.shares.extract_if(.., |_, (_, until)| *until <= now);
            self.free += abandoned.map(|(_, (bytes, _))| bytes).sum::<usize>();
        }
        let Some(free) = self.free.checked_sub(bytes) else { return false };
        self.free = free;
        let entry = self.shares.entry(share).or_default();
        *entry = (entry.0 + bytes, now + SHARE_LIFE);
        true
    }

    pub fn release(&mut self, share: u64) {
        self.free += self.shares.remove(&share).map_or(0, |(bytes, _)| bytes);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bytes_come_back_when_released_or_abandoned_and_only_once() {
        let mut budget = Budget::new(10);
        let [a, b, c] = [(); 3].map(|()| budget.new_share());
        assert!(budget.grow(a, 6, 0) && budget.grow(b, 4, 0));
        assert!(!budget.grow(c, 1, 0));

        budget.release(b);
        assert!(budget.grow(c, 4, MINUTE) && !budget.grow(c, 1, MINUTE));
        assert!(budget.grow(c, 6, SHARE_LIFE));

        budget.release(a);
        assert!(!budget.grow(c, 1, SHARE_LIFE));
    }
}
