//! One task that puts texts before the checks of all the guardrails of a list.

use std::collections::VecDeque;
use std::rc::Rc;

use foldhash::{HashMap, HashMapExt};
use futures_lite::future::or;

use super::memory::Verdict;
use super::window::{Settlement, TooLate, Window};
use super::{CheckStage, Guardrail, json, wording};
use crate::engine::{Host, Plan, Position, Refusal};
use crate::store::{Key, Millis};
use crate::wire::{ErrorId, Units, choice, effects, record};

pub const BLOCKED: &str = "BLOCKED";

/// A history that is new to this process must not flood a check's service.
const TEXTS_AT_ONCE: usize = 8;

effects! {
    pub const EFFECTS: InspectionEffects by Task {
        DescribeInspection {} -> Brief;
        /// The next of the texts to inspect. They are numbered from 0.
        TakeSubject {} -> Option<Subject>;
        /// What a stream has brought, once that is `at_least` so long or the stream has ended.
        TakeStreamed { at_least: usize } -> Streamed;
        /// Calls a check of the guardrail `at` that place, and answers nothing if that gives a promise.
        StartCheck { id: usize, at: Position, subject: usize, stage: CheckStage, text: Units } -> Option<CheckAnswer>;
        /// The answer of the next check whose promise settles.
        AwaitAnswer {} -> CheckAnswer;
        ReplaceSubject { subject: usize, text: Units } -> ();
        /// `cause` is the id of the check that threw. With a `stand_in` for the model to read, the call goes on.
        BlockSubject { subject: usize, refusal: String, cause: Option<usize>, stand_in: Option<String> } -> ();
        /// Of the oldest text that is held back, lets some out, replaces some, and lets some more out.
        ReleaseText { kept: usize, dropped: usize, replacement: Units, kept_after: usize } -> ();
    }
}

choice! {
    /// What an inspection is for.
    pub enum Errand {
        /// Texts that wait for every check.
        Texts = "texts",
        /// A request that waits only for the checks that are not parallel.
        Request = "request",
        /// Input that has been sent, for those that are.
        Parallel = "parallel",
        Stream = "stream",
    }

    pub enum AnswerKind { Pass = "pass", Replace = "replace", Block = "block", Threw = "threw", Invalid = "invalid" }
}

record! {
    pub struct Brief {
        errand: Errand,
        principal: Option<Units>,
    }

    pub struct Subject {
        stage: CheckStage,
        text: Units,
        tool: Option<Units>,
        /// Whether it has just been written, so that no earlier verdict on the same words counts.
        is_new: bool,
        /// Whether it is a tool's error.
        is_error: bool,
        /// Whether it is a message of the user's that a newer one follows.
        is_superseded: bool,
    }

    pub struct Streamed {
        text: Units,
        is_last: bool,
    }

    pub struct CheckAnswer {
        id: usize,
        kind: AnswerKind,
        /// The replacement, the reason, what is wrong with the answer, or a description of what was thrown.
        text: Units,
    }
}

#[derive(Clone)]
struct Block {
    member: usize,
    reason: Rc<str>,
    cause: Option<usize>,
    /// Whether the check gave no verdict.
    is_failure: bool,
}

/// One text on its way past the checks.
struct Case {
    subject: usize,
    stage: CheckStage,
    /// Whose it is, and which tool's. Replies have none, because they are not sent again to be checked.
    scope: Option<Key>,
    given: Rc<[u16]>,
    /// As the checks see it.
    text: Rc<[u16]>,
    /// Of the scope and the text.
    key: Option<Key>,
    is_new: bool,
    is_error: bool,
    is_superseded: bool,
    /// The members that have replaced it. Each does so once, and the others then see the result.
    editors: Vec<usize>,
    /// The replacement of the first member that has offered one in this round.
    offer: Option<(usize, Rc<[u16]>)>,
    block: Option<Block>,
}

fn key_of(scope: Option<Key>, text: &[u16]) -> Option<Key> {
    scope.map(|scope| Key::of(&[&scope.0, &Key::of_text(text).0]))
}

impl Case {
    fn new(subject: usize, given: Subject, principal: Key) -> Self {
        let Subject { stage, text, tool, is_new, is_error, is_superseded } = given;
        let tool = tool.map(|name| Key::of_text(&name.0)).unwrap_or_default();
        let scope = (stage != CheckStage::Output).then(|| Key::of(&[&[stage as u8], &principal.0, &tool.0]));
        let given: Rc<[u16]> = text.0.into();
        let unescaped = (stage == CheckStage::ToolResult).then(|| json::unescaped(&given)).flatten();
        let text = unescaped.map_or_else(|| given.clone(), Rc::from);
        let key = key_of(scope, &text);
        let (editors, offer, block) = Default::default();
        Self { subject, stage, scope, given, text, key, is_new, is_error, is_superseded, editors, offer, block }
    }

    fn hear(&mut self, member: usize, verdict: Verdict) {
        match verdict {
            Verdict::Block(reason) => self.refuse(member, reason),
            Verdict::Replace(text) if self.offer.as_ref().is_none_or(|(first, _)| member < *first) => {
                self.offer = Some((member, text));
            }
            _ => {}
        }
    }

    fn refuse(&mut self, member: usize, reason: Rc<str>) {
        self.take_block(Block { member, reason, cause: None, is_failure: false });
    }

    /// The model reads why a tool result was blocked, so that must not depend on which check was faster.
    /// A verdict counts before a failure.
    fn take_block(&mut self, block: Block) {
        if self.block.as_ref().is_none_or(|first| (block.is_failure, block.member) < (first.is_failure, first.member)) {
            self.block = Some(block);
        }
    }

    /// A check that is down must not take innocent messages out of a conversation.
    fn ends_call(&self) -> bool {
        let is_final = |block: &Block| block.is_failure || !self.is_superseded;
        self.stage != CheckStage::ToolResult && self.block.as_ref().is_some_and(is_final)
    }

    /// Takes the round's replacement, and tells whether there was one.
    fn take_offer(&mut self) -> bool {
        let Some((member, text)) = self.offer.take().filter(|_| self.block.is_none()) else { return false };
        self.editors.push(member);
        self.key = key_of(self.scope, &text);
        self.text = text;
        true
    }
}

/// A check that is to be called, or has been.
#[derive(Clone, Copy)]
struct Question {
    id: usize,
    case: usize,
    member: usize,
}

struct Inspection<'a> {
    host: &'a dyn Host,
    members: Vec<(Position, &'a Guardrail)>,
    errand: Errand,
    principal: Key,
    questions: usize,
}

type Done<T = ()> = Result<T, ErrorId>;

/// A block that ends the call ends it at once.
pub async fn inspect(host: &dyn Host, plan: &Plan) -> Done {
    let Brief { errand, principal } = host.perform(DescribeInspection {}).await?;
    let principal = principal.map(|units| Key::of_text(&units.0)).unwrap_or_default();
    let mut inspection = Inspection { host, members: plan.policies_of().collect(), errand, principal, questions: 0 };
    if errand == Errand::Stream { inspection.follow_stream().await } else { inspection.inspect_subjects().await }
}

impl Inspection<'_> {
    async fn inspect_subjects(&mut self) -> Done {
        // The case of each subject. Those that have the same text share one.
        let (mut cases, mut places, mut known) = (Vec::<Case>::new(), Vec::new(), HashMap::new());
        while let Some(subject) = self.host.perform(TakeSubject {}).await? {
            let case = Case::new(places.len(), subject, self.principal);
            let likeness = case.key.map(|key| (key, case.is_error, case.is_superseded));
            let place = likeness.map_or(cases.len(), |likeness| *known.entry(likeness).or_insert(cases.len()));
            match cases.get_mut(place) {
                Some(twin) => twin.is_new |= case.is_new,
                None => cases.push(case),
            }
            places.push(place);
        }
        self.judge(&mut cases).await?;
        if let Some(case) = cases.iter().find(|case| case.ends_call()) {
            return self.report(case.subject, case).await;
        }
        for (subject, place) in places.into_iter().enumerate() {
            self.report(subject, &cases[place]).await?;
        }
        Ok(())
    }

    async fn follow_stream(&mut self) -> Done {
        let holds = self.members.iter().filter(|(_, member)| member.output).map(|(_, member)| member.hold_chars);
        let mut window = Window::new(usize::try_from(holds.max().unwrap_or(0)).unwrap_or(usize::MAX));
        loop {
            let Streamed { text, is_last } = self.host.perform(TakeStreamed { at_least: window.wanted() }).await?;
            window.push(&text.0, is_last);
            let Some(range) = window.next() else { continue };
            let text = Units(window.text(range.clone()).to_vec());
            let mut case =
                Case::new(0, Subject { stage: CheckStage::Output, text, ..Subject::default() }, self.principal);
            self.judge(std::slice::from_mut(&mut case)).await?;
            if case.block.is_some() {
                return self.report(0, &case).await;
            }
            match window.settle(range, case.editors.first().map(|_| &*case.text)) {
                Ok(Settlement { kept, dropped, replacement, kept_after }) => {
                    self.host
                        .perform(ReleaseText { kept, dropped, replacement: Units(replacement), kept_after })
                        .await?;
                }
                Err(TooLate) => {
                    let reason = "its `output` check would replace text that has gone out. Raise `holdChars`";
                    case.refuse(case.editors[0], reason.into());
                    return self.report(0, &case).await;
                }
            }
            if is_last {
                return Ok(());
            }
        }
    }

    async fn judge(&mut self, cases: &mut [Case]) -> Done {
        let mut open: Vec<_> = (0..cases.len()).filter(|case| !cases[*case].text.is_empty()).collect();
        while !open.is_empty() {
            let mut questions = VecDeque::new();
            for &index in &open {
                let case = &mut cases[index];
                for (member, (_, guardrail)) in self.members.iter().enumerate() {
                    if !self.consults(guardrail, case) || case.editors.contains(&member) {
                        continue;
                    }
                    match case.key.filter(|_| !case.is_new).and_then(|key| guardrail.memory.recall(key)) {
                        Some(verdict) => self.hear(case, member, verdict),
                        None => {
                            questions.push_back(Question { id: self.questions, case: index, member });
                            self.questions += 1;
                        }
                    }
                }
                if case.ends_call() {
                    return Ok(());
                }
            }
            if !self.ask(cases, questions).await? {
                return Ok(());
            }
            open.retain(|case| cases[*case].take_offer() && !cases[*case].text.is_empty());
        }
        Ok(())
    }

    fn consults(&self, guardrail: &Guardrail, case: &Case) -> bool {
        // An earlier message is checked first, because the call goes on without it if it is blocked.
        let is_parallel = guardrail.parallel && case.stage == CheckStage::Input && !case.is_superseded;
        guardrail.checks(case.stage)
            && match self.errand {
                Errand::Request => !is_parallel,
                Errand::Parallel => is_parallel,
                Errand::Texts | Errand::Stream => true,
            }
    }

    /// Runs checks side by side, and tells whether the call can go on.
    async fn ask(&self, cases: &mut [Case], mut waiting: VecDeque<Question>) -> Done<bool> {
        let mut running: Vec<(Question, Millis)> = Vec::new();
        loop {
            let has_room = running.len() < TEXTS_AT_ONCE * self.members.len();
            let (question, answer) = if let Some(question) = has_room.then(|| waiting.pop_front()).flatten() {
                let ((at, guardrail), case) = (self.members[question.member], &cases[question.case]);
                let Case { subject, stage, .. } = *case;
                let start = StartCheck { id: question.id, at, subject, stage, text: Units(case.text.to_vec()) };
                let Some(answer) = self.host.perform(start).await? else {
                    running.push((question, self.host.clock().saturating_add(guardrail.timeout_ms)));
                    continue;
                };
                (question, Some(answer))
            } else if let Some(&(first, due)) = running.iter().min_by_key(|(_, due)| *due) {
                let late = async {
                    self.host.sleep_until(due).await;
                    Ok(None)
                };
                let answer = or(async { self.host.perform(AwaitAnswer {}).await.map(Some) }, late).await?;
                let id = answer.as_ref().map_or(first.id, |answer| answer.id);
                // One that has timed out may answer after all.
                let Some(place) = running.iter().position(|(question, _)| question.id == id) else { continue };
                (running.swap_remove(place).0, answer)
            } else {
                return Ok(true);
            };
            let case = &mut cases[question.case];
            self.take_answer(case, question.member, answer);
            if case.ends_call() {
                return Ok(false);
            }
        }
    }

    /// A check that gives no verdict blocks, and is asked again the next time.
    fn take_answer(&self, case: &mut Case, member: usize, answer: Option<CheckAnswer>) {
        let guardrail = self.members[member].1;
        let stage = case.stage.name();
        let mut fail = |what: &str, cause| {
            let reason = format!("its `{stage}` check {what}").into();
            case.take_block(Block { member, reason, cause, is_failure: true });
        };
        let Some(CheckAnswer { id, kind, text }) = answer else {
            return fail(&format!("gave no verdict within {} ms", guardrail.timeout_ms), None);
        };
        let verdict = match kind {
            AnswerKind::Threw => return fail(&wording::threw(&String::from_utf16_lossy(&text.0)), Some(id)),
            AnswerKind::Invalid => return fail(&String::from_utf16_lossy(&text.0), None),
            AnswerKind::Block => Verdict::Block(String::from_utf16_lossy(&text.0).into()),
            AnswerKind::Replace if text.0 != *case.text => Verdict::Replace(text.0.into()),
            AnswerKind::Replace | AnswerKind::Pass => Verdict::Pass,
        };
        if let Some(key) = case.key {
            guardrail.memory.keep(key, verdict.clone());
        }
        self.hear(case, member, verdict);
    }

    fn hear(&self, case: &mut Case, member: usize, verdict: Verdict) {
        if self.errand == Errand::Parallel && matches!(verdict, Verdict::Replace(_)) {
            case.refuse(member, "its `input` check would replace text that has been sent. Drop `parallel`".into());
        } else {
            case.hear(member, verdict);
        }
    }

    async fn report(&self, subject: usize, case: &Case) -> Done {
        let Some(Block { member, reason, cause, is_failure }) = &case.block else {
            if case.editors.is_empty() {
                return Ok(());
            }
            let json = (case.stage == CheckStage::ToolResult).then(|| json::escaped(&case.given, &case.text));
            let text = json.flatten().unwrap_or_else(|| case.text.to_vec());
            self.vouch_for(case, &text);
            return self.host.perform(ReplaceSubject { subject, text: Units(text) }).await;
        };
        let name = &self.members[*member].1.name;
        let what = ["the input", "the reply", "the tool's result"][case.stage as usize];
        let mut message = format!("Guardrail \"{name}\" blocked {what}: {reason}");
        let stand_in = if case.stage == CheckStage::ToolResult {
            message = format!("{} {message}", wording::what_became_of_call(&case.given, case.is_error, case.is_new));
            self.vouch_for(case, &message.encode_utf16().collect::<Vec<_>>());
            Some(message.clone())
        } else {
            (!case.ends_call()).then(|| wording::LEFT_OUT.into())
        };
        let refusal = Refusal::new(BLOCKED, message).with("guardrail", &**name).with("stage", case.stage.name());
        let refusal = refusal.with("reason", &**reason).with("checkFailed", *is_failure).to_json();
        self.host.perform(BlockSubject { subject, refusal, cause: *cause, stand_in }).await
    }

    /// What stands in for a tool's result goes into the history, and must pass as it is when a request brings it back.
    fn vouch_for(&self, case: &Case, text: &[u16]) {
        if case.stage != CheckStage::ToolResult || !case.is_new {
            return;
        }
        let Some(key) = key_of(case.scope, json::unescaped(text).as_deref().unwrap_or(text)) else { return };
        for (_, guardrail) in self.members.iter().filter(|(_, member)| member.tool_result) {
            guardrail.memory.keep(key, Verdict::Pass);
        }
    }
}
