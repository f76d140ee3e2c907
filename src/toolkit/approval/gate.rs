//! The policy directly round a tool: it lets the run through, pauses it, or answers for it from the ledger.

use async_trait::async_trait;
use futures_lite::future::or;
use serde::Deserialize;
use serde_json::Value;

use super::case::{Approval, Case, Place, State, Verdict};
use super::{ToolApproval, expired};
use crate::engine::{
    Call, Event, Failure, NextTool, Origin, Position, Refusal, ToolEnd, ToolOutcome, ToolPolicy, ToolStage,
};
use crate::policies::scope::principal;
use crate::store::Key;
use crate::toolkit::ledger::pulse::{self, Life, Pulse};
use crate::toolkit::ledger::unguessable;
use crate::wire::{ErrorId, Json, effects};

effects! {
    pub const EFFECTS: ApprovalEffects by Builtin {
        Arrive {} -> Json<Value>;
        IsApproved {} -> bool;
        DescribeRun {} -> Json<Value>;
        Pause { approval: Json<Value> } -> ();
        LoadRun { approval: Json<Value> } -> ();
        SaveOutcome { thrown: Option<ErrorId>, edit: Option<String> } -> String;
        Replay { approval: Json<Value> } -> ();
        Fail { error: ErrorId } -> ();
    }
}

const UNKNOWN: &str = "The outcome of this call is unknown: it was approved and started, but it was cut off before it \
    gave a result. It has not been run again. Check whether it took effect before you repeat it";

/// What the host knows of a run as it arrives.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Arrival {
    tool: String,
    place: Place,
    /// A person has approved this very run at another gate.
    cleared: bool,
    /// The caller has been told that this call needs approval.
    announced: bool,
    /// The name of the call's case, if it has one.
    case: Option<String>,
    /// Whether that case is from an earlier pass of this call. If not, it is replaced.
    resumed: bool,
    verdicts: Vec<Verdict>,
}

#[derive(Default, Deserialize)]
struct Description {
    origin: Option<String>,
    arguments: String,
    input: Option<String>,
}

/// One run at the gate.
struct Visit<'a> {
    gate: &'a ToolApproval,
    call: &'a Call,
    at: Position,
}

/// Why a visit ends without an answer for the model.
enum Fault {
    Thrown(Failure),
    Refused(Refusal),
}

impl From<Failure> for Fault {
    fn from(failure: Failure) -> Self {
        Self::Thrown(failure)
    }
}

impl From<Refusal> for Fault {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

#[async_trait(?Send)]
impl ToolPolicy for ToolApproval {
    fn stage(&self) -> ToolStage {
        ToolStage::Approval
    }

    async fn around(&self, call: &Call, at: Position, next: NextTool<'_>) -> ToolOutcome {
        let visit = Visit { gate: self, call, at };
        let failure = match visit.pass(next).await {
            Ok(outcome) => return outcome,
            Err(Fault::Thrown(failure)) => failure,
            Err(Fault::Refused(refusal)) => call.raise(Origin::Refused, refusal).await,
        };
        call.ask(at, Fail { error: failure.error }).await?;
        Err(failure)
    }
}

impl Visit<'_> {
    async fn pass(&self, next: NextTool<'_>) -> Result<ToolOutcome, Fault> {
        let arrival: Arrival = self.call.ask(self.at, Arrive {}).await?.read();
        if arrival.cleared {
            return Ok(next.run(self.call).await);
        }
        if let Some(name) = arrival.case.as_ref().filter(|_| arrival.resumed) {
            let key = self.gate.key(principal(self.call).await?, name);
            if let Some(case) = self.gate.ledger.read::<Case>(&*self.call.host, key).await? {
                let Description { arguments, .. } = self.call.ask(self.at, DescribeRun {}).await?.read();
                if let Some(approval) = case.standing_for(arrival.place, &arrival.tool, &arguments) {
                    let yes = arrival.verdicts.iter().find(|verdict| verdict.id == approval.id && verdict.approved);
                    return self.resume(key, approval.clone(), yes, next).await;
                }
            }
        }
        let allowed = match self.gate.allows(&arrival.tool) {
            _ if arrival.announced => false,
            Some(allowed) => allowed,
            None => self.call.ask(self.at, IsApproved {}).await?,
        };
        if allowed { Ok(next.run(self.call).await) } else { self.open(arrival).await }
    }

    async fn open(&self, Arrival { tool, place, case, resumed, .. }: Arrival) -> Result<ToolOutcome, Fault> {
        let Description { origin, arguments, input } = self.call.ask(self.at, DescribeRun {}).await?.read();
        let name = case.unwrap_or_else(unguessable);
        let key = self.gate.key(principal(self.call).await?, &name);
        let id = name + &unguessable();
        let mut approval = Approval { id, place, tool, arguments, input, edit: None, state: State::Pending };
        let add = |case: &mut Option<Case>| {
            case.take_if(|_| !resumed);
            let case = case.get_or_insert_with(|| Case { origin: origin.clone(), approvals: Vec::new() });
            // Two passes of one call that get here together share one approval.
            if let Some(first) = case.standing_for(place, &approval.tool, &approval.arguments) {
                approval = first.clone();
                return Ok(false);
            }
            case.approvals.push(approval.clone());
            Ok(true)
        };
        self.gate.ledger.update(&*self.call.host, key, add).await?;
        self.pause(&approval).await
    }

    async fn pause(&self, approval: &Approval) -> Result<ToolOutcome, Fault> {
        self.call.ask(self.at, Pause { approval: Json::of(approval) }).await?;
        Ok(Ok(ToolEnd::Paused))
    }

    async fn resume(
        &self,
        key: Key,
        mut approval: Approval,
        yes: Option<&Verdict>,
        next: NextTool<'_>,
    ) -> Result<ToolOutcome, Fault> {
        let (ledger, host) = (&self.gate.ledger, &*self.call.host);
        loop {
            match approval.state.clone() {
                State::Pending => {
                    let Some(yes) = yes else { return self.pause(&approval).await };
                    approval.edit.clone_from(&yes.edit);
                    // Arguments that turn out to be invalid must not spend the approval.
                    self.call.ask(self.at, LoadRun { approval: Json::of(&approval) }).await?;
                    match self.call.shielded(self.claim(key, &mut approval)).await? {
                        Some(pulse) => return self.run(key, &approval, pulse, next).await,
                        None => self.call.checkpoint().await,
                    }
                }
                State::Running { run } => {
                    pulse::ended(ledger, host, &run).await;
                    let life = pulse::life(ledger, host, &run).await?;
                    let earlier = std::mem::replace(&mut approval.state, State::Pending);
                    approval = self.change(key, &approval.id, |_| false).await?;
                    if approval.state == earlier && life == Life::Ended {
                        return Ok(Err(self.refuse(Refusal::new("OUTCOME_UNKNOWN", UNKNOWN)).await));
                    }
                }
                State::Denied { reason } => return Ok(Err(self.refuse(denial(reason)).await)),
                State::Done { .. } => {
                    return Ok(self
                        .call
                        .ask(self.at, Replay { approval: Json::of(&approval) })
                        .await
                        .map(|()| ToolEnd::Returned));
                }
            }
        }
    }

    async fn refuse(&self, refusal: Refusal) -> Failure {
        self.call.raise(Origin::Refused, refusal).await
    }

    /// Takes the right to run the tool. If another pass has been faster, `approval` becomes what that made of it.
    async fn claim(&self, key: Key, approval: &mut Approval) -> Result<Option<Pulse>, Refusal> {
        let pulse = Pulse::start(&self.gate.ledger, &*self.call.host).await?;
        let running = State::Running { run: pulse.run.clone() };
        let take = |stored: &mut Approval| {
            let is_free = stored.state == State::Pending;
            if is_free {
                (stored.state, stored.edit) = (running.clone(), approval.edit.clone());
            }
            is_free
        };
        *approval = self.change(key, &approval.id, take).await?;
        if approval.state == running && self.call.host.is_aborted() {
            // The tool will not start, so the approval is still good.
            *approval = self.set(key, &approval.id, State::Pending).await?;
        }
        Ok((approval.state == running).then_some(pulse))
    }

    async fn run(&self, key: Key, approval: &Approval, pulse: Pulse, next: NextTool<'_>) -> Result<ToolOutcome, Fault> {
        let end = or(next.run(self.call), pulse.beat(&*self.call.host)).await;
        let record = async {
            let save = SaveOutcome { thrown: end.err().map(|failure| failure.error), edit: approval.edit.clone() };
            let done = State::Done { outcome: self.call.ask(self.at, save).await? };
            // The tool has run, so its result goes to the model even if it cannot be recorded.
            if let Err(refusal) = self.set(key, &approval.id, done).await {
                self.call.announce(Event::Degraded(&refusal.message)).await;
            }
            Ok(end)
        };
        self.call.shielded(or(record, pulse.beat(&*self.call.host))).await
    }

    async fn set(&self, key: Key, id: &str, state: State) -> Result<Approval, Refusal> {
        let set = |approval: &mut Approval| {
            approval.state = state.clone();
            true
        };
        self.change(key, id, set).await
    }

    async fn change(&self, key: Key, id: &str, change: impl Fn(&mut Approval) -> bool) -> Result<Approval, Refusal> {
        let change =
            |case: &mut Option<Case>| Ok(case.as_mut().and_then(|case| case.approval(id)).is_some_and(&change));
        let case = self.gate.ledger.update(&*self.call.host, key, change).await?;
        case.and_then(|case| case.approvals.into_iter().find(|each| each.id == id)).ok_or_else(expired)
    }
}

fn denial(reason: Option<String>) -> Refusal {
    let reason = reason.filter(|reason| !reason.is_empty()).map(|reason| format!(" Their reason: {reason}"));
    let message = "A person denied this call, so it was not run. Do not repeat it.";
    Refusal::new("APPROVAL_DENIED", message.to_owned() + &reason.unwrap_or_default())
}
