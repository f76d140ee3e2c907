//! Turns the plan for the latest step into the list of messages to send, with their prompt-cache marks.

use super::planner::{Borders, Outline, Terms};
use super::{Entry, MIN_CUT_TOKENS, Role};

/// A mark finds an earlier one up to 20 blocks back. A call and its result are a block each.
const LOOKBACK_MESSAGES: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Whole,
    /// Its start and its end.
    Cut,
    /// The same, and without its images and files.
    CutToText,
    Stub,
    /// Stands for the folded steps, and is no message of the conversation.
    Index,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Layout {
    /// Each message's place in the conversation, and its form.
    pub sent: Vec<(usize, Form)>,
    /// The places in `sent` that a mark should follow, the most useful first.
    pub marks: Vec<usize>,
    pub tokens: u64,
    /// What a message is cut to. A result that does not last is cut to a page, if that is less.
    pub cut_tokens: u64,
    pub page_tokens: u64,
    pub index_tokens: u64,
    /// The first message after the folded steps, now and before they last grew. It is 0 where none are folded.
    pub folded_until: usize,
    pub folded_before: usize,
    /// The first message that was written with all before it as they are sent now.
    pub unedited_from: usize,
}

impl Outline {
    pub fn lay_out(&mut self, terms: Terms) -> Layout {
        self.plan(terms);
        let latest = self.steps[self.steps.len() - 1];
        let mut layout = Layout { sent: self.choose(latest.borders), ..Layout::default() };
        layout.index_tokens = self.index_size(latest.borders).tokens;
        self.cut_to_fit(&mut layout);
        let end_of_folded = |borders: Borders| if borders.folded > 1 { self.start_of(borders.folded) } else { 0 };
        let earlier = self.steps.partition_point(|step| step.borders.folded < latest.borders.folded).checked_sub(1);
        layout.folded_until = end_of_folded(latest.borders);
        layout.folded_before = earlier.map_or(0, |step| end_of_folded(self.steps[step].borders));
        layout.unedited_from = self.steps[latest.edited_after].end;
        layout.marks = self.marks(&layout.sent);
        layout
    }

    fn choose(&self, borders: Borders) -> Vec<(usize, Form)> {
        let (requests, opener): (Vec<_>, _) = (self.kept_requests(borders).collect(), self.opener(borders));
        let mut sent = Vec::new();
        // The index follows the user's words, which therefore stay cached when it changes.
        let mut index_at = 0;
        for (number, step) in self.steps.iter().enumerate() {
            let is_folded = number < borders.folded;
            let is_kept = !is_folded || (step.lasts && number >= borders.forgotten) || opener == Some(number);
            for at in self.start_of(number)..step.end {
                let entry = &self.entries[at];
                let is_sent = match entry.role {
                    Role::System => true,
                    Role::User => number >= borders.dropped || requests.contains(&at),
                    Role::Assistant | Role::Tool => is_kept,
                };
                if !is_sent {
                    continue;
                }
                let is_stub = number < borders.stubbed && self.stubbed_tokens(entry) < self.whole_tokens(entry);
                sent.push((at, if is_stub { Form::Stub } else { Form::Whole }));
                if is_folded && (entry.role == Role::User || number == 0) {
                    index_at = sent.len();
                }
            }
        }
        if self.index_size(borders).messages > 0 {
            // A request that follows others with no reply between them is the one to be answered, so it stays last.
            let ends_with_request = index_at == sent.len() && index_at > 0;
            sent.insert(index_at - usize::from(ends_with_request), (0, Form::Index));
        }
        sent
    }

    /// Cuts results to a page. Where that is not enough, it cuts the longest messages of any kind to one length.
    fn cut_to_fit(&self, layout: &mut Layout) {
        let index_tokens = layout.index_tokens;
        let form_of = |(at, form): (usize, Form), most: Option<u64>, keeps_media: bool| -> (Form, u64) {
            let entry = match form {
                Form::Index => return (form, index_tokens),
                _ => &self.entries[at],
            };
            let Entry { role, tokens, media_tokens, .. } = *entry;
            let whole = self.whole_tokens(entry);
            let most = most.filter(|_| role != Role::System);
            let media = if keeps_media || role != Role::Tool { media_tokens } else { 0 };
            match most.map(|most| most.min(tokens - media_tokens) + media).filter(|cut| *cut < whole) {
                _ if form == Form::Stub => (form, self.stubbed_tokens(entry)),
                Some(cut) => (if media < media_tokens { Form::CutToText } else { Form::Cut }, cut),
                None => (if whole < tokens { Form::Cut } else { Form::Whole }, whole),
            }
        };
        let size = |most, keeps_media| layout.sent.iter().map(|each| form_of(*each, most, keeps_media).1).sum::<u64>();
        let (room, page) = (self.terms.max_tokens, self.terms.page_tokens());
        let (mut most, mut keeps_media) = (None, true);
        if size(None, true) > room {
            keeps_media = size(Some(MIN_CUT_TOKENS), true) <= room;
            let lengths = std::iter::successors(Some(room), |length| Some(length / 4 * 3));
            let mut lengths = lengths.take_while(|length| *length > MIN_CUT_TOKENS);
            most = lengths.find(|length| size(Some(*length), keeps_media) <= room).or(Some(MIN_CUT_TOKENS));
        }
        layout.tokens = size(most, keeps_media);
        (layout.cut_tokens, layout.page_tokens) = (most.unwrap_or(room), page.min(room.max(MIN_CUT_TOKENS)));
        for each in &mut layout.sent {
            each.1 = form_of(*each, most, keeps_media).0;
        }
    }

    /// A read lands only where a mark was written, so marks go where this request and later ones part from earlier ones.
    fn marks(&self, sent: &[(usize, Form)]) -> Vec<usize> {
        let latest = self.steps.len() - 1;
        let index = sent.iter().position(|(_, form)| *form == Form::Index);
        let before =
            |step: usize| sent.iter().rposition(|(at, form)| *form != Form::Index && *at < self.start_of(step));
        let (now, earlier) = (self.steps[latest].borders, self.steps[latest.saturating_sub(1)].borders);
        let previous_end = before(latest).filter(|at| now == earlier && sent.len() - at > LOOKBACK_MESSAGES);
        let previous_stubs = before(earlier.stubbed).filter(|_| now.folded == earlier.folded);
        let requests = index.map_or_else(|| before(1), |index| index.checked_sub(1));
        let is_system = |(at, form): &&(usize, Form)| *form != Form::Index && self.entries[*at].role == Role::System;
        let system = sent.iter().take_while(is_system).count().checked_sub(1);
        let mut marks = Vec::new();
        let wanted = [sent.len().checked_sub(1), previous_end, previous_stubs, before(now.stubbed), system, requests];
        for at in wanted.into_iter().flatten() {
            if !marks.contains(&at) {
                marks.push(at);
            }
        }
        marks
    }
}
