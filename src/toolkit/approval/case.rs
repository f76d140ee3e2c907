//! What is stored about one tool call that needed approval, and how it may change.
//!
//! ```text
//! pending ─► running ─► done
//!    └─────► denied
//! ```
//!
//! Arguments, outcomes and the origin are text that the host wrote, and that only the host reads.

use serde::{Deserialize, Serialize};

use crate::engine::Refusal;

/// A `handle` layer can make one call run several tools, so a case can come to hold several approvals.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Case {
    /// The call as the model made it.
    pub origin: Option<String>,
    pub approvals: Vec<Approval>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Approval {
    /// The case's name, and then a secret.
    pub id: String,
    pub place: Place,
    pub tool: String,
    pub arguments: String,
    /// The arguments before the tool's schema transformed them, if it did.
    pub input: Option<String>,
    /// What the person put in their place.
    pub edit: Option<String>,
    pub state: State,
}

/// Which of a call's runs of a tool this is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Place {
    /// How many bridges lie between the caller and the run.
    pub depth: u32,
    /// How many different runs of the same tool came before it there.
    pub number: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "is", rename_all = "camelCase")]
pub enum State {
    Pending,
    Denied {
        reason: Option<String>,
    },
    /// Once its pulse has ended, the outcome is unknown for good.
    Running {
        run: String,
    },
    Done {
        outcome: String,
    },
}

#[derive(Clone, Debug, Deserialize)]
pub struct Verdict {
    pub id: String,
    pub approved: bool,
    pub reason: Option<String>,
    pub edit: Option<String>,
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
    /// Takes a verdict, and tells whether that changed anything. A denial counts at once; a yes counts when its run is
    /// claimed. A verdict may be repeated, but not contradicted.
    pub fn hear(&mut self, verdict: &Verdict) -> Result<bool, Refusal> {
        let earlier = match (&self.state, verdict.approved) {
            (State::Pending, false) => {
                self.state = State::Denied { reason: verdict.reason.clone() };
                return Ok(true);
            }
            (State::Pending, true) | (State::Denied { .. }, false) => return Ok(false),
            (State::Denied { .. }, true) => "denied, and a denial is final",
            (_, false) => "approved, and cannot be denied any more",
            (_, true) if verdict.edit.is_some() && verdict.edit != self.edit => "approved with other arguments",
            (_, true) => return Ok(false),
        };
        let message = format!("The call to \"{}\" has already been {earlier}", self.tool);
        Err(Refusal::new("APPROVAL_ALREADY_DECIDED", message))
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
    fn a_verdict_can_be_repeated_but_not_contradicted() {
        let heard = |id: &str, approved| {
            let verdict = Verdict { id: id.into(), approved, reason: None, edit: None };
            case().approval(id).unwrap().hear(&verdict).ok()
        };
        assert_eq!(["a", "b", "c", "d"].map(|id| heard(id, true)), [Some(false), Some(false), None, Some(false)]);
        assert_eq!(["a", "b", "c", "d"].map(|id| heard(id, false)), [None, None, Some(false), Some(true)]);
    }
}
