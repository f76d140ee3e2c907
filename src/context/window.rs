//! Fits a conversation into limits by leaving out its oldest steps. A step is a user message, or a reply with its results.
//!
//! Providers cache a prompt by its prefix, so a cut that moved at every step would make each request a miss. Cuts are
//! therefore made at fixed marks, counted from the start of the conversation: the next run finds the same ones.

use std::collections::HashSet;
use std::ops::Range;

use serde::Deserialize;

use super::{Entry, Role, Size};

/// Marks lie this fraction of a limit apart, which is the most room that waiting for one leaves unused.
const MARKS_PER_LIMIT: u64 = 4;
/// OpenAI caches no shorter prompt, nor do most of Anthropic's models.
const MIN_CACHED_TOKENS: u64 = 1024;
/// A notice that stands in for a message, with room to spare.
const NOTICE: Size = Size { messages: 1, tokens: 24 };

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Limits {
    pub max_messages: Option<u64>,
    pub max_tokens: Option<u64>,
}

impl Limits {
    fn admit(self, size: Size) -> bool {
        self.max_messages.is_none_or(|max| size.messages <= max) && self.max_tokens.is_none_or(|max| size.tokens <= max)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Choice {
    Omit = b'o',
    Send = b's',
    /// The conversation's form needs a message here, so a notice stands in for it.
    Notice = b'n',
}

/// One choice for each entry. System messages, the latest user message and the latest step are sent whatever their size.
pub fn choose(outline: &[Entry], limits: Limits) -> Vec<Choice> {
    let mut window = Window::new(outline, limits);
    let Some(last) = window.cuts(0).next_back().filter(|_| !limits.admit(window.system + window.size_from(0))) else {
        return vec![Choice::Send; outline.len()];
    };
    window.keep_instructions(last);
    let tightest = window.cuts(0).find(|&cut| window.fits(cut)).unwrap_or(last);
    let cut = window.next_mark(tightest).unwrap_or(tightest);
    let is_sent = |(at, entry): (usize, &Entry)| at >= cut || entry.role == Role::System;
    let mut choices: Vec<_> =
        outline.iter().enumerate().map(|each| if is_sent(each) { Choice::Send } else { Choice::Omit }).collect();
    for (at, choice) in window.kept_before(cut) {
        choices[at] = choice;
    }
    choices
}

type Measure = fn(Size) -> u64;

struct Window<'a> {
    outline: &'a [Entry],
    limits: Limits,
    system: Size,
    /// The size of all that precedes each entry and the end, without system messages.
    before: Vec<Size>,
    users: Vec<usize>,
    /// The steps that are kept for the instructions that they loaded.
    lasting: Vec<Range<usize>>,
}

impl<'a> Window<'a> {
    fn new(outline: &'a [Entry], limits: Limits) -> Self {
        let (mut system, mut others) = (Size::default(), Size::default());
        let (mut before, mut users) = (Vec::with_capacity(outline.len() + 1), Vec::new());
        before.push(others);
        for (at, entry) in outline.iter().enumerate() {
            let sum = if entry.role == Role::System { &mut system } else { &mut others };
            *sum = *sum + size_of(entry);
            before.push(others);
            users.extend((entry.role == Role::User).then_some(at));
        }
        Self { outline, limits, system, before, users, lasting: Vec::new() }
    }

    /// The starts of steps. Some providers refuse a conversation that the model opens, so none precedes the first user.
    fn cuts(&self, from: usize) -> impl DoubleEndedIterator<Item = usize> {
        let from = from.max(self.users.first().copied().unwrap_or(0));
        (from..self.outline.len()).filter(|&at| match self.outline[at].role {
            // A reply that goes on from another may hold the results of the calls that a provider ran for that one.
            Role::Assistant => at == 0 || self.outline[at - 1].role != Role::Assistant,
            role => role == Role::User,
        })
    }

    fn step_at(&self, at: usize) -> Range<usize> {
        let is_result = |at: &usize| self.outline.get(*at).is_some_and(|entry| entry.role == Role::Tool);
        (0..=at).rfind(|at| !is_result(at)).unwrap_or(0)..(at + 1..).find(|at| !is_result(at)).unwrap_or(at)
    }

    fn size_from(&self, cut: usize) -> Size {
        let (all, before) = (self.before[self.outline.len()], self.before[cut]);
        Size { messages: all.messages - before.messages, tokens: all.tokens - before.tokens }
    }

    /// Instructions go before any other history, the latest first, as far as they fit beside the latest step.
    fn keep_instructions(&mut self, last: usize) {
        let mut seen = HashSet::new();
        for (at, entry) in self.outline.iter().enumerate().rev() {
            if !entry.instructions.is_some_and(|which| seen.insert(which)) {
                continue;
            }
            let step = self.step_at(at);
            if self.lasting.last() != Some(&step) {
                self.lasting.push(step);
                if !self.fits(last) {
                    self.lasting.pop();
                }
            }
        }
    }

    /// The user message that the step at `at` works on.
    fn request_of(&self, at: usize) -> Option<usize> {
        self.users[..self.users.partition_point(|&user| user <= at)].last().copied()
    }

    /// What is sent from before a cut: the request that the cut step works on, and instructions.
    fn kept_before(&self, cut: usize) -> Vec<(usize, Choice)> {
        let mut kept = Vec::new();
        let request = self.request_of(cut);
        if let Some(at) = request.filter(|&at| at < cut) {
            let is_bulky = self.limits.max_tokens.is_some_and(|max| self.outline[at].tokens > max / 2);
            kept.push((at, if is_bulky && self.users.last() != Some(&at) { Choice::Notice } else { Choice::Send }));
        }
        for at in self.lasting.iter().filter(|step| step.start < cut).flat_map(Range::clone) {
            let Entry { role, tokens, instructions, .. } = self.outline[at];
            let is_beside = role == Role::Tool && instructions.is_none() && tokens > NOTICE.tokens;
            kept.push((at, if is_beside { Choice::Notice } else { Choice::Send }));
        }
        let opening = self.lasting.last().filter(|step| step.start < cut).and_then(|step| self.request_of(step.start));
        kept.extend(opening.filter(|_| opening != request).map(|at| (at, Choice::Notice)));
        kept
    }

    /// What is sent besides the steps from `cut` on.
    fn overhead(&self, cut: usize) -> Size {
        let size =
            |(at, choice): (usize, Choice)| if choice == Choice::Send { size_of(&self.outline[at]) } else { NOTICE };
        self.system + self.kept_before(cut).into_iter().map(size).sum()
    }

    fn fits(&self, cut: usize) -> bool {
        let steps = self.size_from(cut);
        self.limits.admit(steps) && self.limits.admit(steps + self.overhead(cut))
    }

    /// The first step from `tightest` on that holds a mark, by the limit that is the closer to being reached.
    fn next_mark(&self, tightest: usize) -> Option<usize> {
        let overhead = self.overhead(tightest);
        let sent = overhead + self.size_from(tightest);
        if sent.tokens < MIN_CACHED_TOKENS {
            return None;
        }
        let measures: [(_, Measure); 2] =
            [(self.limits.max_messages, |size| size.messages), (self.limits.max_tokens, |size| size.tokens)];
        let limited = measures.into_iter().filter_map(|(max, measure)| Some((max?.max(1), measure)));
        let (max, measure) = limited.max_by_key(|&(max, measure)| measure(sent).saturating_mul(1000) / max)?;
        // Halving keeps the marks that there were, so the cut stays put when the room changes a little.
        let mut spacing = max / MARKS_PER_LIMIT;
        while spacing > max.saturating_sub(measure(overhead)) / (MARKS_PER_LIMIT - 1) {
            spacing /= 2;
        }
        let marks_before = |at: usize| measure(self.before[at]) / spacing.max(1);
        self.cuts(tightest).find(|&cut| marks_before(self.step_at(cut).end) > marks_before(cut) && self.fits(cut))
    }
}

fn size_of(entry: &Entry) -> Size {
    Size::message(entry.tokens)
}
