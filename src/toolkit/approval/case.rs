//! What is stored about one pause of a tool call, and how it may change.
//!
//! ```text
//! pending ─► (approved) ─► running ─► done
//!    └─────► denied
//! ```
//!
//! Arguments, outcomes and the model's call are text that the host wrote, and that only the host reads.

use serde::{Deserialize, Serialize};

use super::inbox::Listing;
use super::provenance::Why;
use crate::engine::Refusal;
use crate::store::Millis;
use crate::wire::{choice, record};

/// A `handle` layer can make one call run several tools, so a case can come to hold several approvals.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Case {
    /// The call as the model made it.
    #[serde(rename = "origin")]
    pub call: Option<String>,
    pub approvals: Vec<Approval>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Approval {
    /// The pause's id, and then a secret.
    pub id: String,
    pub place: Place,
    pub tool: String,
    pub arguments: String,
    /// The arguments before the tool's schema transformed them, if it did.
    pub input: Option<String>,
    /// What the person put in their place.
    pub edit: Option<String>,
    /// What the tool said that the call relies on, at the pause.
    pub precondition: Option<String>,
    pub state: State,
    /// Whether it is out of the caller's hands, whichever `toolApproval` reads it.
    #[serde(default)]
    pub staff: bool,
    pub listing: Option<Listing>,
    /// For staff: what the user's `details` gave, and the JSON Schema that an edit has to fit.
    pub details: Option<String>,
    pub schema: Option<String>,
    pub decision: Option<Decision>,
    pub why: Option<Why>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Decision {
    pub by: Option<String>,
    pub reason: Option<String>,
    pub at: Millis,
}

/// Which of a call's runs of a tool this is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Place {
    /// How many bridges lie between the caller and the run.
    pub depth: u32,
    /// How many different runs of the same tool came before it there.
    pub number: u32,
}

impl Place {
    /// `inputs` are those of the tool's runs at that depth, ending with this one's. A repeated run keeps its place.
    pub fn of(depth: u32, inputs: &[String]) -> Self {
        let earlier = inputs.iter().take_while(|input| Some(*input) != inputs.last());
        Self { depth, number: earlier.collect::<foldhash::HashSet<_>>().len() as u32 }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "is", rename_all = "camelCase")]
pub enum State {
    #[default]
    Pending,
    /// It has its yes, or needs none, and waits for its conversation or for an earlier call of its turn.
    Approved,
    Denied {
        reason: Option<String>,
    },
    /// Once its heartbeat has ended, the outcome is unknown for good.
    Running {
        run: String,
    },
    Done {
        outcome: String,
    },
}

choice! {
    pub enum ApprovalStatus { Pending = "pending", Approved = "approved", Settled = "settled" }
}

record! {
    /// A person's answer. `edit` is the text of the arguments that they gave, unless those are the ones shown.
    pub struct Verdict {
        id: String,
        approved: bool,
        by: Option<String>,
        reason: Option<String>,
        edit: Option<String>,
        /// Whether the tool's precondition has been asked again, ahead of the turn's calls, and what it said.
        rechecked: bool,
        precondition: Option<String>,
    }

    /// An approval as the host reads it.
    pub struct StoredRun {
        id: String,
        tool: String,
        arguments: String,
        input: Option<String>,
        edit: Option<String>,
        has_precondition: bool,
        /// Whether it is the call's first run of that tool.
        is_first: bool,
        status: ApprovalStatus,
        staff: bool,
        why: Option<Why>,
        /// Which of the `toolApproval`s that were searched holds it.
        holder: usize,
    }
}

impl Case {
    /// The approval that stands for a run: the one for the very same run, or else the one that was asked for in its
    /// place, so that hooks and layers that now give other arguments change nothing. It never stands for another tool,
    /// which a layer may well call on one pass and not on the next.
    pub fn standing_for(&self, place: Place, tool: &str, arguments: &str) -> Option<&Approval> {
        let of_tool = || self.approvals.iter().filter(|each| each.place.depth == place.depth && each.tool == tool);
        let same = of_tool().find(|each| each.arguments == arguments);
        same.or_else(|| of_tool().find(|each| each.place == place))
    }

    pub fn approval(&mut self, id: &str) -> Option<&mut Approval> {
        self.approvals.iter_mut().find(|each| each.id == id)
    }
}

impl Approval {
    pub fn for_host(&self) -> StoredRun {
        let Self { id, place, tool, arguments, input, edit, precondition, state, staff, why, .. } = self;
        let status = match state {
            State::Pending => ApprovalStatus::Pending,
            State::Approved => ApprovalStatus::Approved,
            _ => ApprovalStatus::Settled,
        };
        StoredRun {
            id: id.clone(),
            tool: tool.clone(),
            arguments: arguments.clone(),
            input: input.clone(),
            edit: edit.clone(),
            has_precondition: precondition.is_some(),
            is_first: place.number == 0,
            status,
            staff: *staff,
            why: why.clone(),
            holder: 0,
        }
    }

    /// Records a yes whose run cannot start yet, and tells whether that changed anything.
    pub fn keep(&mut self, yes: &Verdict, now: Millis) -> bool {
        let is_news = self.state == State::Pending && yes.approved;
        if is_news {
            (self.state, self.edit, self.decision) = (State::Approved, yes.edit.clone(), Some(yes.decided_at(now)));
        }
        is_news
    }

    /// Takes the staff's verdict, which counts at once, and tells whether that changed anything.
    pub fn rule(&mut self, verdict: &Verdict, now: Millis) -> Result<bool, Refusal> {
        if self.hear(verdict, now)? || self.keep(verdict, now) {
            return Ok(true);
        }
        if verdict.edit == self.edit { Ok(false) } else { Err(self.already("approved with other arguments")) }
    }

    /// Takes a verdict, and tells whether that changed anything. A denial counts at once; a yes counts when its run is
    /// claimed. A verdict may be repeated, but not contradicted.
    pub fn hear(&mut self, verdict: &Verdict, now: Millis) -> Result<bool, Refusal> {
        let earlier = match (&self.state, verdict.approved) {
            (State::Pending, false) => {
                self.state = State::Denied { reason: verdict.reason.clone() };
                self.decision = Some(verdict.decided_at(now));
                return Ok(true);
            }
            (State::Pending, true) | (State::Denied { .. }, false) => return Ok(false),
            (State::Denied { .. }, true) => "denied, and a denial is final",
            (_, false) => "approved, and cannot be denied any more",
            (_, true) if verdict.edit.is_some() && verdict.edit != self.edit => "approved with other arguments",
            (_, true) => return Ok(false),
        };
        Err(self.already(earlier))
    }

    fn already(&self, earlier: &str) -> Refusal {
        Refusal::new("APPROVAL_ALREADY_DECIDED", format!("The call to \"{}\" has already been {earlier}", self.tool))
    }
}

impl Verdict {
    pub fn decided_at(&self, at: Millis) -> Decision {
        Decision { by: self.by.clone(), reason: self.reason.clone(), at }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::toolkit::ledger::decode;

    const FORMAT_1: &str = r#"{"format":1,"record":{"origin":"{}","approvals":[
        {"id":"a","place":{"depth":0,"number":0},"tool":"pay","arguments":"{\"cents\":500}","input":"{\"cents\":5}",
         "edit":"{\"cents\":3}","state":{"is":"done","outcome":"{}"}},
        {"id":"b","place":{"depth":0,"number":1},"tool":"pay","arguments":"{}","state":{"is":"running","run":"r"}},
        {"id":"c","place":{"depth":0,"number":2},"tool":"mail","arguments":"{}","state":{"is":"denied","reason":"no"}},
        {"id":"d","place":{"depth":1,"number":0},"tool":"mail","arguments":"{}","state":{"is":"pending"}}]}}"#;

    fn case() -> Case {
        decode("approval", FORMAT_1).unwrap()
    }

    #[test]
    fn format_1_is_read() {
        let states: Vec<_> = case().approvals.into_iter().map(|each| each.state).collect();
        let expected = [
            State::Done { outcome: "{}".into() },
            State::Running { run: "r".into() },
            State::Denied { reason: Some("no".into()) },
            State::Pending,
        ];
        assert_eq!(states, expected);
    }

    #[test]
    fn a_later_format_is_refused() {
        let later = FORMAT_1.replace("\"format\":1", "\"format\":2");
        assert_eq!(decode::<Case>("approval", &later).unwrap_err().code, "UNREADABLE_RECORD");
    }

    #[test]
    fn the_same_run_goes_before_the_same_place() {
        let case = case();
        let id = |depth, number, tool| case.standing_for(Place { depth, number }, tool, "{}").map(|each| &*each.id);
        assert_eq!(
            [id(0, 0, "pay"), id(0, 0, "other"), id(1, 5, "mail"), id(1, 1, "pay")],
            [Some("b"), None, Some("d"), None]
        );
    }

    #[test]
    fn a_repeated_run_keeps_its_number() {
        let inputs = ["a", "a", "b", "a", "c", "b"].map(String::from);
        let numbers: Vec<_> = (1..=inputs.len()).map(|count| Place::of(0, &inputs[..count]).number).collect();
        assert_eq!(numbers, [0, 0, 1, 0, 2, 1]);
    }

    #[test]
    fn a_verdict_can_be_repeated_but_not_contradicted() {
        let heard = |id: &str, approved| {
            let verdict = Verdict { id: id.into(), approved, ..Verdict::default() };
            case().approval(id).unwrap().hear(&verdict, 0).ok()
        };
        assert_eq!(["a", "b", "c", "d"].map(|id| heard(id, true)), [Some(false), Some(false), None, Some(false)]);
        assert_eq!(["a", "b", "c", "d"].map(|id| heard(id, false)), [None, None, Some(false), Some(true)]);
    }
}
