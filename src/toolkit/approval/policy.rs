//! The approval stage of a tool call: it lets a run through, pauses it, or answers for it from the ledger.

use async_trait::async_trait;
use futures_lite::future::or;

use super::case::{Approval, Case, Place, State, StoredRun, Verdict};
use super::inbox::StoredRequest;
use super::provenance::{Exposure, Why};
use super::{PauseId, ToolApproval};
use crate::engine::{
    Call, Event, Failure, NextTool, Origin, Position, Refusal, ToolEnd, ToolOutcome, ToolPolicy, ToolRun, ToolStage,
};
use crate::toolkit::ledger::heartbeat::{self, Heartbeat, Life};
use crate::wire::{ErrorId, Json, effects, record};

effects! {
    pub const EFFECTS: ApprovalEffects by Builtin {
        Arrive {} -> Json<Arrival>;
        /// Waits until the runs of the same turn that arrived earlier have started their tools.
        WaitInLine {} -> ();
        /// Calls the user's `approved` function.
        IsApproved {} -> bool;
        DescribeExposure {} -> Json<Exposure>;
        WriteRun {} -> Json<WrittenRun>;
        AskPrecondition {} -> Option<String>;
        DescribeForStaff {} -> Json<ForStaff>;
        /// Calls the user's `onDecision`.
        ReportDecision { request: Json<StoredRequest> } -> ();
        Pause { pause: String, stored: Json<StoredRun> } -> ();
        /// Gives the run the arguments that were approved. It throws if they are invalid.
        LoadRun { stored: Json<StoredRun> } -> ();
        /// There is none if the run has gone on to wait for staff, and no tool has started. Its yes is then still good.
        SaveOutcome { thrown: Option<ErrorId>, edit: Option<String> } -> Option<String>;
        /// Gives the run a saved result, or throws a saved error.
        Replay { outcome: String, edit: Option<String> } -> ();
        /// Approval could not do its work. That is no result for the model, so the caller fails with it.
        FailCaller { error: ErrorId } -> ();
    }
}

record! {
    /// What the host knows of a run's call as the run arrives.
    pub struct Arrival {
        /// The pause that the call has, or is to have.
        pause: Option<PauseId>,
        /// Whether the call may have paused before.
        resumed: bool,
        /// Whether the caller has been told that the call needs approval.
        announced: bool,
        /// Whether nobody is to be asked: the pause is only to be compared with others, or cannot be resumed.
        unlisted: bool,
        /// Whether the call has waited behind a paused one, and meets no other `toolApproval` after this.
        held: bool,
        /// Whether the tool is one of hookline's own that act on nothing, such as the search for tools.
        exempt: bool,
        verdicts: Vec<Verdict>,
        /// This run, and those that led through bridges to it, if a person has approved them.
        approved_runs: Vec<ApprovedRun>,
    }

    pub struct ApprovedRun {
        tool: String,
        /// Whether layers, which could send the call elsewhere, lie between that run and this one.
        behind_layers: bool,
        by_staff: bool,
    }

    pub struct ForStaff {
        principal: Option<String>,
        details: Option<String>,
        schema: Option<String>,
    }

    pub struct WrittenRun {
        /// The model's call, and the run's arguments after and before its schema.
        call: Option<String>,
        arguments: String,
        input: Option<String>,
        /// How many bridges lie between the caller and the run.
        depth: u32,
        /// The inputs of the call's runs of this tool there, ending with this one's.
        inputs: Vec<String>,
    }
}

const UNKNOWN: &str = "The outcome of this call is unknown: it was approved and started, but it was cut off before it \
    gave a result. It has not been run again. Check whether it took effect before you repeat it";

const CHANGED: &str = "This call was approved, but what it would change was changed while it waited. It was not run. \
    Read the current state, then make the call again if it is still needed";

/// One run at one `toolApproval`.
struct Visit<'a> {
    policy: &'a ToolApproval,
    call: &'a Call,
    at: Position,
    run: &'a ToolRun,
    next: NextTool<'a>,
}

/// Why a visit ends without an outcome for the model.
enum VisitError {
    Thrown(Failure),
    Refused(Refusal),
}

impl From<Failure> for VisitError {
    fn from(failure: Failure) -> Self {
        Self::Thrown(failure)
    }
}

impl From<Refusal> for VisitError {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

#[async_trait(?Send)]
impl ToolPolicy for ToolApproval {
    fn stage(&self) -> ToolStage {
        ToolStage::Approval
    }

    async fn around(&self, call: &Call, at: Position, run: &ToolRun, next: NextTool<'_>) -> ToolOutcome {
        let failure = match (Visit { policy: self, call, at, run, next }).decide().await {
            Ok(outcome) => return outcome,
            Err(VisitError::Thrown(failure)) => failure,
            Err(VisitError::Refused(refusal)) => call.raise(Origin::Refused, refusal).await,
        };
        call.ask(at, FailCaller { error: failure.error }).await?;
        Err(failure)
    }
}

impl Visit<'_> {
    async fn decide(&self) -> Result<ToolOutcome, VisitError> {
        let Self { policy, call, at, run, next } = *self;
        let Arrival { pause, resumed, announced, unlisted, held, exempt, verdicts, approved_runs } =
            call.ask(at, Arrive {}).await?.read();
        if resumed {
            // Round trips to the store would shuffle a turn's calls, and two edits of a file would apply in either order.
            call.ask(at, WaitInLine {}).await?;
        }
        // A yes holds at every later `toolApproval` on the way to that tool, in a bridge too. A caller's is not the staff's.
        let covers =
            |yes: &ApprovedRun| (yes.by_staff || !policy.staff) && (!yes.behind_layers || yes.tool == run.name);
        if approved_runs.iter().any(covers) {
            return Ok(next.run(call).await);
        }
        if let Some(pause) = pause.as_ref().filter(|_| resumed)
            && let Some(case) = policy.case(&*call.host, run.principal, pause).await?
        {
            let WrittenRun { arguments, depth, inputs, .. } = call.ask(at, WriteRun {}).await?.read();
            if let Some(approval) = case.standing_for(Place::of(depth, &inputs), &run.name, &arguments) {
                let yes = verdicts.iter().find(|verdict| verdict.id == approval.id && verdict.approved);
                return self.resume(approval.clone(), yes).await;
            }
        }
        let is_approved = match policy.allows(&run.name) {
            _ if exempt => true,
            Some(is_approved) => is_approved,
            None if announced && policy.marks().is_none() => false,
            None => call.ask(at, IsApproved {}).await?,
        };
        let why = match policy.marks() {
            Some(marks) => marks.why(&run.name, is_approved, call.ask(at, DescribeExposure {}).await?.read()),
            None => None,
        };
        let allowed = is_approved && why.is_none() && !announced;
        if allowed && !held {
            return Ok(next.run(call).await);
        }
        // A held call starts on a resume, which can be repeated, so it too runs once and has its outcome recorded.
        let state = if allowed { State::Approved } else { State::Pending };
        self.resume(self.open(pause.unwrap_or_else(PauseId::random), state, why, unlisted).await?, None).await
    }

    async fn open(
        &self,
        pause: PauseId,
        state: State,
        why: Option<Why>,
        unlisted: bool,
    ) -> Result<Approval, VisitError> {
        let WrittenRun { call, arguments, input, depth, inputs } = self.call.ask(self.at, WriteRun {}).await?.read();
        let mut approval = Approval {
            id: pause.new_approval_id(),
            place: Place::of(depth, &inputs),
            tool: self.run.name.clone(),
            arguments,
            input,
            staff: self.policy.staff,
            precondition: if state == State::Pending {
                self.call.ask(self.at, AskPrecondition {}).await?
            } else {
                None
            },
            state,
            why,
            ..Approval::default()
        };
        if approval.staff && approval.state == State::Pending {
            let ForStaff { principal, details, schema } = self.call.ask(self.at, DescribeForStaff {}).await?.read();
            (approval.details, approval.schema) = (details, schema);
            if !unlisted {
                let listing = self.policy.announce(&*self.call.host, &approval.id, self.run.principal, principal);
                approval.listing = Some(listing.await?);
            }
        }
        let add = |case: &mut Option<Case>| {
            let case = case.get_or_insert_with(|| Case { call: call.clone(), approvals: Vec::new() });
            // Two resumes of one call that get here together share one approval.
            if let Some(first) = case.standing_for(approval.place, &approval.tool, &approval.arguments) {
                approval = first.clone();
                return Ok(false);
            }
            case.approvals.push(approval.clone());
            Ok(true)
        };
        self.policy.ledger.update(&*self.call.host, self.policy.case_key(self.run.principal, &pause), add).await?;
        Ok(approval)
    }

    async fn pause(&self, approval: &Approval) -> Result<ToolOutcome, VisitError> {
        let pause = PauseId::of(&approval.id).as_str().into();
        self.call.ask(self.at, Pause { pause, stored: Json::of(&approval.for_host()) }).await?;
        Ok(Ok(ToolEnd::Paused))
    }

    async fn resume(&self, mut approval: Approval, yes: Option<&Verdict>) -> Result<ToolOutcome, VisitError> {
        let (ledger, host) = (&self.policy.ledger, &*self.call.host);
        loop {
            let is_staffs = approval.staff || self.policy.staff;
            match approval.state.clone() {
                State::Pending if is_staffs || yes.is_none() => return self.pause(&approval).await,
                State::Approved if is_staffs && !approval.staff => {
                    let ForStaff { principal, .. } = self.call.ask(self.at, DescribeForStaff {}).await?.read();
                    approval = self.policy.take_over(host, &approval.id, self.run.principal, principal).await?;
                }
                State::Pending | State::Approved => {
                    let is_current = self.is_current(&approval, yes).await?;
                    if let Some(yes) = yes.filter(|_| approval.state == State::Pending) {
                        (approval.edit, approval.decision) = (yes.edit.clone(), Some(yes.decided_at(host.now())));
                    }
                    // Arguments that turn out to be invalid must not spend the approval.
                    match self.call.ask(self.at, LoadRun { stored: Json::of(&approval.for_host()) }).await {
                        // The caller cannot mend the staff's edit, so the model hears of it.
                        Err(invalid) if is_staffs => return Ok(Err(invalid)),
                        loaded => loaded?,
                    }
                    match self.call.shielded(self.claim(&mut approval)).await? {
                        Some(heartbeat) => return self.run_once(&approval, is_current, heartbeat).await,
                        None => self.call.checkpoint().await,
                    }
                }
                State::Running { run } => {
                    heartbeat::ended(ledger, host, &run).await;
                    let life = heartbeat::life(ledger, host, &run).await?;
                    let earlier = std::mem::replace(&mut approval.state, State::Pending);
                    approval = self.change(&approval.id, |_| false).await?;
                    if approval.state == earlier && life == Life::Ended {
                        return Ok(self.refuse(Refusal::new("OUTCOME_UNKNOWN", UNKNOWN)).await);
                    }
                }
                State::Denied { reason } => return Ok(self.refuse(denial(reason)).await),
                State::Done { outcome } => {
                    let replayed = self.call.ask(self.at, Replay { outcome, edit: approval.edit }).await;
                    return Ok(replayed.map(|()| ToolEnd::Returned));
                }
            }
        }
    }

    /// Whether what the call relies on is as it was at the pause.
    async fn is_current(&self, approval: &Approval, yes: Option<&Verdict>) -> Result<bool, Failure> {
        if approval.precondition.is_none() {
            return Ok(true);
        }
        if let Some(yes) = yes.filter(|yes| yes.rechecked) {
            return Ok(yes.precondition == approval.precondition);
        }
        let as_paused = StoredRun { edit: None, ..approval.for_host() };
        self.call.ask(self.at, LoadRun { stored: Json::of(&as_paused) }).await?;
        Ok(self.call.ask(self.at, AskPrecondition {}).await? == approval.precondition)
    }

    async fn refuse(&self, refusal: Refusal) -> ToolOutcome {
        Err(self.call.raise(Origin::Refused, refusal).await)
    }

    /// Takes the right to run the tool. If another resume has been faster, `approval` becomes what that made of it.
    async fn claim(&self, approval: &mut Approval) -> Result<Option<Heartbeat>, VisitError> {
        let heartbeat = Heartbeat::start(&self.policy.ledger, &*self.call.host).await?;
        let (unclaimed, running) = (approval.state.clone(), State::Running { run: heartbeat.run.clone() });
        let take = |stored: &mut Approval| {
            // An approval that has been answered or handed to staff meanwhile has to be looked at afresh.
            let is_free = stored.state == unclaimed && stored.staff == approval.staff;
            if is_free {
                (stored.state, stored.edit) = (running.clone(), approval.edit.clone());
                stored.decision = approval.decision.clone();
            }
            is_free
        };
        *approval = self.change(&approval.id, take).await?;
        if approval.state == running && self.call.host.is_aborted() {
            // The tool will not start, so the approval is still good.
            let give_back = |stored: &mut Approval| {
                if unclaimed == State::Pending {
                    (stored.edit, stored.decision) = (None, None);
                }
                stored.state = unclaimed.clone();
                true
            };
            *approval = self.change(&approval.id, give_back).await?;
        }
        if approval.state == running && unclaimed == State::Pending && self.policy.on_decision {
            let report = self.call.ask(self.at, ReportDecision { request: Json::of(&approval.as_request(None)) });
            or(report, heartbeat.beat(&*self.call.host)).await?;
        }
        Ok((approval.state == running).then_some(heartbeat))
    }

    async fn run_once(
        &self,
        approval: &Approval,
        is_current: bool,
        heartbeat: Heartbeat,
    ) -> Result<ToolOutcome, VisitError> {
        let end = match is_current {
            true => or(self.next.run(self.call), heartbeat.beat(&*self.call.host)).await,
            false => self.refuse(Refusal::new("PRECONDITION_FAILED", CHANGED)).await,
        };
        let record = async {
            let save = SaveOutcome { thrown: end.err().map(|failure| failure.error), edit: approval.edit.clone() };
            let done = self.call.ask(self.at, save).await?.map_or(State::Approved, |outcome| State::Done { outcome });
            let finish = |stored: &mut Approval| {
                stored.state = done.clone();
                true
            };
            // The tool has run, so its result goes to the model even if it cannot be recorded.
            if let Err(refusal) = self.change(&approval.id, finish).await {
                self.call.announce(Event::Degraded(&refusal.message)).await;
            }
            Ok(end)
        };
        self.call.shielded(or(record, heartbeat.beat(&*self.call.host))).await
    }

    async fn change(&self, id: &str, change: impl Fn(&mut Approval) -> bool) -> Result<Approval, Refusal> {
        self.policy.change(&*self.call.host, self.run.principal, id, |approval| Ok(change(approval))).await
    }
}

fn denial(reason: Option<String>) -> Refusal {
    let reason = reason.filter(|reason| !reason.is_empty()).map(|reason| format!(" Their reason: {reason}"));
    let message = "A person denied this call, so it was not run. Do not repeat it.";
    Refusal::new("APPROVAL_DENIED", message.to_owned() + &reason.unwrap_or_default())
}
