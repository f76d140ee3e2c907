//! Decides when a conversation is edited, and how far. A step is a reply with all that follows it up to the next one.
//!
//! ```text
//! | dropped | folded | stubbed | whole |      oldest step → latest
//! ```
//!
//! The three borders only move forward. Each request that carries what could have been left out wastes a cache read on
//! it, and an edit costs a cache write of all that follows it. A border moves once the waste since its last move equals
//! that cost, which is the cheapest rhythm for a steady run. But a run may end at any step, so an edit also waits until
//! the run can afford it: what edits have cost and not yet earned back stays a small share of its bill.
//!
//! The borders after a step follow from those before it and from sizes alone, so any process finds the same ones.

use std::ops::{Add, Sub};

use super::{Entry, MIN_CUT_TOKENS, PAGE_TOKENS, Role, Size};
use crate::wire::record;

/// The latest steps, which stay whole unless the window is too small for them.
const WHOLE_STEPS: usize = 5;
/// What the model said and called stays in sight for this many steps, even where its results are stubs.
const UNFOLDED_STEPS: usize = 15;
const INDEX_TOKENS: u64 = 800;
/// An index has an opening, and about this much for each step.
const INDEX_OPENING_TOKENS: u64 = 80;
const INDEX_LINE_TOKENS: u64 = 30;
const SUMMARY_TOKENS: u64 = 1_200;
/// How much dearer than without edits a run may be, if it ends just after one.
const MAX_LOSS: f64 = 0.07;
/// What vendors ask for a token of output, in tokens of input.
const OUTPUT_PRICE: f64 = 5.0;

record! {
    /// All that a plan depends on besides the conversation.
    #[derive(Copy)]
    pub struct Terms {
        /// What a token costs when it is read from the vendor's cache, and when it is not, as multiples of plain input.
        read_price: f64,
        write_price: f64,
        /// The room for messages.
        max_tokens: u64,
        max_messages: u64,
        /// Whether the model can ask for what is left out. If not, only a lack of room leads to an edit.
        can_recall: bool,
        summarizes: bool,
    }
}

impl Terms {
    /// Results are cut to this when they first appear.
    pub(super) fn page_tokens(self) -> u64 {
        if self.can_recall { (self.max_tokens / 4).clamp(MIN_CUT_TOKENS, PAGE_TOKENS) } else { u64::MAX }
    }

    pub(super) fn index_tokens(self, folded_steps: usize) -> u64 {
        let lines = INDEX_TOKENS.min(INDEX_OPENING_TOKENS + INDEX_LINE_TOKENS * folded_steps as u64);
        let wanted = lines + if self.summarizes { SUMMARY_TOKENS } else { 0 };
        wanted.min((self.max_tokens / 6).max(INDEX_OPENING_TOKENS))
    }

    fn admit(self, size: Size) -> bool {
        size.tokens <= self.max_tokens && size.messages <= self.max_messages
    }
}

/// The size of some steps in each of their forms.
#[derive(Clone, Copy, Debug, Default)]
struct Sizes {
    uncut: Size,
    whole: Size,
    stubbed: Size,
    /// Only what the user and the system said.
    said: Size,
    system: Size,
    /// The steps that hold something that lasts, without what was `said` in them.
    lasting: Size,
}

impl Sizes {
    fn combine(self, other: Self, by: fn(Size, Size) -> Size) -> Self {
        Self {
            uncut: by(self.uncut, other.uncut),
            whole: by(self.whole, other.whole),
            stubbed: by(self.stubbed, other.stubbed),
            said: by(self.said, other.said),
            system: by(self.system, other.system),
            lasting: by(self.lasting, other.lasting),
        }
    }
}

/// Each border is the first step that is not in that form. Step 0, before the first reply, has nothing to fold.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Borders {
    /// Before this one, even what lasts is left out.
    pub forgotten: usize,
    /// Before this one, the user's messages are left out, but for the first and the latest.
    pub dropped: usize,
    pub folded: usize,
    pub stubbed: usize,
}

impl Borders {
    const START: Self = Self { forgotten: 0, dropped: 0, folded: 1, stubbed: 1 };

    fn stub(self, until: usize) -> Self {
        Self { stubbed: self.stubbed.max(until), ..self }
    }

    fn fold(self, until: usize) -> Self {
        Self { folded: self.folded.max(until), ..self.stub(until) }
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Step {
    /// Where its messages end.
    pub end: usize,
    pub lasts: bool,
    reasons: bool,
    /// The user's latest message so far, and its step.
    pub asked: Option<(usize, usize)>,
    /// Of this step and all before it.
    total: Sizes,
    /// The rest is about the request that ends with this step.
    pub borders: Borders,
    /// The latest step so far after which a border moved.
    pub edited_after: usize,
    account: Account,
}

/// Costs so far, in tokens of plain input.
#[derive(Clone, Copy, Debug, Default)]
struct Account {
    /// Of reading what stubs, and what a fold, would have left out.
    stub_waste: f64,
    fold_waste: f64,
    /// Of the run without any edit, and how much less it has cost with them.
    unedited: f64,
    saved: f64,
}

/// The sizes of one conversation's messages, and the plan for each of its requests so far.
#[derive(Default)]
pub struct Outline {
    pub(super) entries: Vec<Entry>,
    pub(super) steps: Vec<Step>,
    pub(super) terms: Terms,
    /// The user's first message, and its step.
    task: Option<(usize, usize)>,
}

impl Outline {
    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    /// Describes the message at `at`, which is one that it has, or the next.
    pub fn set(&mut self, at: usize, entry: Entry) {
        match self.entries.get_mut(at) {
            Some(known) => *known = entry,
            None => self.entries.push(entry),
        }
        self.unplan(at);
    }

    pub fn truncate(&mut self, count: usize) {
        if count < self.entries.len() {
            self.entries.truncate(count);
            self.unplan(count);
        }
    }

    /// A step that ends at the change may now go on.
    fn unplan(&mut self, from: usize) {
        self.steps.truncate(self.steps.partition_point(|step| step.end < from));
    }

    /// Plans the steps that are new.
    pub(super) fn plan(&mut self, terms: Terms) {
        if std::mem::replace(&mut self.terms, terms) != terms {
            self.steps.clear();
        }
        self.task = self.task.filter(|(_, step)| *step < self.steps.len());
        while self.steps.last().is_none_or(|step| step.end < self.entries.len()) {
            self.add_step();
            self.move_borders();
        }
    }

    pub(super) fn start_of(&self, step: usize) -> usize {
        step.checked_sub(1).map_or(0, |before| self.steps[before].end)
    }

    pub(super) fn whole_tokens(&self, entry: &Entry) -> u64 {
        let is_cut = entry.role == Role::Tool && !entry.lasts;
        let most = if is_cut { self.terms.page_tokens().saturating_add(entry.media_tokens) } else { u64::MAX };
        entry.tokens.min(most)
    }

    pub(super) fn stubbed_tokens(&self, entry: &Entry) -> u64 {
        let has_stub = matches!(entry.role, Role::Assistant | Role::Tool) && !entry.lasts;
        self.whole_tokens(entry).min(if has_stub { entry.stub_tokens } else { u64::MAX })
    }

    fn add_step(&mut self) {
        let (number, before) = (self.steps.len(), self.steps.last().copied());
        let start = self.start_of(number);
        let is_reply = |at: &usize| self.entries[*at].role == Role::Assistant;
        // A reply that goes on from another may hold the results of the calls that a provider ran for that one.
        let mut rest = (start..self.entries.len()).skip_while(|at| number > 0 && is_reply(at));
        let end = rest.find(is_reply).unwrap_or(self.entries.len());
        let entries = &self.entries[start..end];
        let lasts = number == 0 || entries.iter().any(|entry| entry.lasts);
        let mut asked = before.and_then(|step| step.asked);
        let mut total = before.map(|step| step.total).unwrap_or_default();
        for (at, entry) in (start..).zip(entries) {
            let (whole, stubbed) = (Size::message(self.whole_tokens(entry)), Size::message(self.stubbed_tokens(entry)));
            let mut sizes = Sizes { uncut: Size::message(entry.tokens), whole, stubbed, ..Sizes::default() };
            match entry.role {
                Role::System => (sizes.said, sizes.system) = (whole, whole),
                Role::User => (sizes.said, asked) = (whole, Some((at, number))),
                _ if lasts => sizes.lasting = stubbed,
                _ => {}
            }
            self.task = self.task.or(asked);
            total = total.combine(sizes, Size::add);
        }
        let reasons = entries.iter().any(|entry| entry.reasons);
        let (borders, edited_after, account) = before
            .map_or((Borders::START, 0, Account::default()), |step| (step.borders, step.edited_after, step.account));
        self.steps.push(Step { end, lasts, reasons, asked, total, borders, edited_after, account });
    }

    fn between(&self, from: usize, until: usize) -> Sizes {
        let before = |step: usize| step.checked_sub(1).map(|last| self.steps[last].total).unwrap_or_default();
        before(until.max(from)).combine(before(from), Size::sub)
    }

    /// The user's messages that are sent although their steps are dropped.
    pub(super) fn kept_requests(&self, borders: Borders) -> impl Iterator<Item = usize> + use<> {
        let latest = self.steps.last().and_then(|step| step.asked);
        let is_small = |(at, _): &(usize, usize)| self.entries[*at].tokens <= self.terms.max_tokens / 4;
        let task = self.task.filter(|task| Some(*task) != latest && is_small(task));
        [task, latest].into_iter().flatten().filter(move |(_, step)| *step < borders.dropped).map(|(at, _)| at)
    }

    /// A turn in which the model thinks has to begin with thinking, so its first step is stubbed and not folded.
    pub(super) fn opener(&self, borders: Borders) -> Option<usize> {
        let first = self.steps[borders.folded - 1].asked?.1 + 1;
        let step = self.steps.get(first)?;
        (first < borders.folded && first >= borders.forgotten && step.reasons && !step.lasts).then_some(first)
    }

    pub(super) fn index_size(&self, borders: Borders) -> Size {
        let is_needed = borders.folded > 1 || borders.dropped > 0;
        if is_needed { Size::message(self.terms.index_tokens(borders.folded - 1)) } else { Size::default() }
    }

    /// What the latest request would be.
    fn size(&self, borders: Borders) -> Size {
        let Borders { forgotten, dropped, folded, stubbed } = borders;
        let opener = self.opener(borders).map(|step| self.between(step, step + 1)).unwrap_or_default();
        self.between(0, dropped).system
            + self.kept_requests(borders).map(|at| Size::message(self.entries[at].tokens)).sum()
            + self.between(dropped, folded).said
            + self.between(forgotten, folded).lasting
            + (opener.stubbed - opener.said)
            + self.index_size(borders)
            + self.between(folded, stubbed).stubbed
            + self.between(stubbed, self.steps.len()).whole
    }

    fn move_borders(&mut self) {
        let latest = self.steps.len() - 1;
        let mut step = self.steps[latest];
        let before = step.borders;
        if self.terms.can_recall {
            self.economize(&mut step);
        }
        if !self.terms.admit(self.size(step.borders)) {
            step.borders = self.make_room(step.borders);
        }
        if step.borders != before {
            (step.edited_after, step.account.stub_waste) = (latest, 0.0);
        }
        if step.borders.folded != before.folded {
            step.account.fold_waste = 0.0;
        }
        self.steps[latest] = step;
    }

    fn keeping(&self, steps: usize) -> usize {
        self.steps.len().saturating_sub(steps)
    }

    /// Moves the borders if that pays.
    fn economize(&self, step: &mut Step) {
        let Terms { read_price, write_price, summarizes, .. } = self.terms;
        let (now, latest) = (step.borders, self.steps.len() - 1);
        let stubbed = now.stub(self.keeping(WHOLE_STEPS));
        let folded = stubbed.fold(self.keeping(UNFOLDED_STEPS));
        let [size_now, size_stubbed, size_folded] = [now, stubbed, folded].map(|each| self.size(each).tokens as f64);
        let account = &mut step.account;
        account.stub_waste += read_price * (size_now - size_stubbed);
        account.fold_waste += read_price * (size_stubbed - size_folded).max(0.0);
        let bill = |all: f64, new: Size| read_price * all + (write_price - read_price) * new.tokens as f64;
        let added = self.between(latest, latest + 1);
        let unedited = bill(self.between(0, latest + 1).uncut.tokens as f64, added.uncut);
        account.unedited += unedited;
        account.saved += unedited - bill(size_now, added.whole);

        // The latest step has to be written to the cache in any case.
        let cached_after = |from: usize, borders: Borders| {
            self.between(from, borders.stubbed).stubbed.tokens + self.between(borders.stubbed, latest).whole.tokens
        };
        let rewrite = |tokens: u64| (write_price - read_price).max(0.0) * tokens as f64;
        let stub_cost = rewrite(cached_after(now.stubbed, stubbed));
        let moved_up = self.between(now.folded, folded.folded).said + self.between(1, folded.folded).lasting;
        let fold_cost = rewrite((moved_up + self.index_size(folded)).tokens + cached_after(folded.folded, folded))
            + if summarizes { OUTPUT_PRICE * SUMMARY_TOKENS as f64 } else { 0.0 };
        let saved_after = |size: f64, cost: f64| account.saved + read_price * (size_now - size) - cost;
        // Any edit may make the model ask for a page back, so one that saves less is not worth the risk.
        let is_safe = |size: f64, cost: f64| {
            size_now - size >= PAGE_TOKENS as f64 && saved_after(size, cost) >= -MAX_LOSS * account.unedited
        };
        let fold_pays = account.fold_waste + account.stub_waste.min(stub_cost) >= fold_cost;
        if size_folded < size_stubbed && fold_pays && is_safe(size_folded, fold_cost) {
            (step.borders, account.saved) = (folded, saved_after(size_folded, fold_cost));
        } else if account.stub_waste >= stub_cost && is_safe(size_stubbed, stub_cost) {
            (step.borders, account.saved) = (stubbed, saved_after(size_stubbed, stub_cost));
        }
    }

    /// Gives up what matters least first. It leaves room to spare where it can, so that the next steps need no edit.
    fn make_room(&self, borders: Borders) -> Borders {
        let terms = self.terms;
        let fits = |borders: Borders| terms.admit(self.size(borders));
        let spare = Terms { max_tokens: terms.max_tokens / 4 * 3, max_messages: terms.max_messages / 4 * 3, ..terms };
        let stubbed = borders.stub(self.keeping(WHOLE_STEPS));
        let gentle = [stubbed, stubbed.fold(self.keeping(UNFOLDED_STEPS))];
        if let Some(enough) = gentle.into_iter().find(|each| spare.admit(self.size(*each))) {
            return enough;
        }
        let folded = borders.fold(self.keeping(WHOLE_STEPS));
        // An index can be longer than the few short steps that it stands for.
        if let Some(enough) = [folded, stubbed].into_iter().find(|each| fits(*each)) {
            return enough;
        }
        let mut borders = self.drop_requests(folded);
        if fits(borders) {
            return borders;
        }
        for steps in (1..WHOLE_STEPS).rev() {
            if self.size(borders).tokens > spare.max_tokens {
                borders = borders.stub(self.keeping(steps));
            }
        }
        for steps in (1..WHOLE_STEPS).rev() {
            borders = if fits(borders) { return borders } else { borders.fold(self.keeping(steps)) };
        }
        // What is still too long will be cut. That is better than leaving more out, unless the old part is the cause.
        let is_bulky = |size: Size| size.tokens > terms.max_tokens / 4 || size.messages > terms.max_messages / 4;
        let dropped = Borders { dropped: borders.folded, ..borders };
        let requests = |borders: Borders| self.size(borders) - self.index_size(borders);
        if !fits(borders) && is_bulky(requests(borders) - requests(dropped)) {
            borders = dropped;
        }
        if !fits(borders) && borders.folded > 1 && is_bulky(self.between(borders.forgotten, borders.folded).lasting) {
            borders.forgotten = borders.folded;
        }
        borders
    }

    /// Once the user's old messages fill half the room, the oldest go until they fill a quarter.
    fn drop_requests(&self, borders: Borders) -> Borders {
        let fill = |from: usize, share: u64| {
            let Sizes { said, system, .. } = self.between(from, borders.folded);
            let requests = said - system;
            requests.tokens > self.terms.max_tokens / share || requests.messages > self.terms.max_messages / share
        };
        if borders.folded == 1 || !fill(borders.dropped, 2) {
            return borders;
        }
        let dropped = (borders.dropped..borders.folded).find(|from| !fill(*from, 4)).unwrap_or(borders.folded);
        Borders { dropped, ..borders }
    }
}
