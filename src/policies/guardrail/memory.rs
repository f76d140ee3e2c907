//! The verdicts that a guardrail has given, so that a conversation's earlier messages are not checked at every step.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use lru::LruCache;

use crate::store::Key;

const MAX_BYTES: usize = 16 << 20;
/// What an entry takes besides its text.
const ENTRY_BYTES: usize = 96;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    Pass,
    Replace(Rc<[u16]>),
    Block(Rc<str>),
}

impl Verdict {
    fn bytes(&self) -> usize {
        ENTRY_BYTES
            + match self {
                Self::Pass => 0,
                Self::Replace(text) => size_of_val(&**text),
                Self::Block(reason) => reason.len(),
            }
    }
}

pub struct Memory {
    verdicts: RefCell<LruCache<Key, Verdict>>,
    bytes: Cell<usize>,
}

impl Default for Memory {
    fn default() -> Self {
        Self { verdicts: RefCell::new(LruCache::unbounded()), bytes: Cell::new(0) }
    }
}

impl Memory {
    pub fn recall(&self, key: Key) -> Option<Verdict> {
        self.verdicts.borrow_mut().get(&key).cloned()
    }

    pub fn keep(&self, key: Key, verdict: Verdict) {
        let mut verdicts = self.verdicts.borrow_mut();
        let mut bytes = self.bytes.get() - verdicts.pop(&key).map_or(0, |old| old.bytes());
        // One that would push out half of the others is worked out again instead.
        if verdict.bytes() <= MAX_BYTES / 2 {
            bytes += verdict.bytes();
            verdicts.put(key, verdict);
        }
        while bytes > MAX_BYTES
            && let Some((_, oldest)) = verdicts.pop_lru()
        {
            bytes -= oldest.bytes();
        }
        self.bytes.set(bytes);
    }
}
