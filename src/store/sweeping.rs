//! A map that is swept a slice at a time, so that a million expired entries never stall the event loop.

use std::hash::Hash;
use std::ops::{Deref, DerefMut};

use foldhash::fast::RandomState;
use indexmap::IndexMap;

pub struct SweptMap<K, V> {
    map: IndexMap<K, V, RandomState>,
    /// The pass under way has yet to visit the entries before this index. It goes backwards, away from new ones.
    unswept: usize,
}

/// The work that one slice may still do, and what it has freed.
pub struct Slice {
    pub steps: usize,
    pub freed: usize,
}

impl<K: Eq + Hash, V> SweptMap<K, V> {
    pub fn start_pass(&mut self) {
        self.unswept = self.map.len();
    }

    /// Goes on with the pass. If `lives` uses up the slice, the next slice visits that entry again.
    pub fn sweep(&mut self, slice: &mut Slice, mut lives: impl FnMut(&mut V, &mut Slice) -> bool) {
        while slice.steps > 0
            && let Some(index) = self.unswept.min(self.map.len()).checked_sub(1)
        {
            if !lives(&mut self.map[index], slice) {
                self.map.swap_remove_index(index);
                slice.freed += 1;
            } else if slice.steps == 0 {
                return;
            }
            slice.steps = slice.steps.saturating_sub(1);
            self.unswept = index;
            if index == 0 && self.map.len() < self.map.capacity() / 4 {
                self.map.shrink_to(self.map.len() * 2);
            }
        }
    }
}

impl<K, V> Default for SweptMap<K, V> {
    fn default() -> Self {
        Self { map: IndexMap::default(), unswept: 0 }
    }
}

impl<K, V> Deref for SweptMap<K, V> {
    type Target = IndexMap<K, V, RandomState>;

    fn deref(&self) -> &Self::Target {
        &self.map
    }
}

impl<K, V> DerefMut for SweptMap<K, V> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.map
    }
}
