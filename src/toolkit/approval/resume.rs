//! Takes people's answers, before any of the calls that they answer goes on.

use super::case::{Approval, ApprovalStatus, StoredRun, Verdict};
use super::{Approvers, PauseId};
use crate::engine::Refusal;
use crate::store::Key;
use crate::toolkit::ledger::Ledger;
use crate::wire::{choice, record};

choice! {
    /// What a paused call does now. As the person's edit, it goes back through hooks and layers, which may refuse it.
    pub enum Restart { Wait = "wait", AsMade = "asMade", AsEdited = "asEdited" }
}

record! {
    /// What the ledgers hold about one pause.
    pub struct StoredPause {
        id: PauseId,
        /// The call as the model made it, and the tool that it named, which the host reads from that.
        call: Option<String>,
        called: Option<String>,
        runs: Vec<StoredRun>,
    }

    pub struct Resumption {
        restart: Restart,
        edit: Option<String>,
        verdicts: Vec<Verdict>,
        /// The run that the call waits at, or waited at.
        waiting: Option<StoredRun>,
    }
}

impl Approvers<'_> {
    /// A call that waits where staff decide is in their inbox afterwards, whoever it was first put to.
    pub async fn find(&self, pause: &PauseId) -> Result<Option<StoredPause>, Refusal> {
        let mut found = None;
        for (holder, policy) in self.approvals.iter().enumerate() {
            let Some(mut case) = policy.case(self.host, self.principal, pause).await? else { continue };
            if policy.staff {
                for approval in case.approvals.iter_mut().filter(|each| each.needs_listing(self.host.now())) {
                    let principal = self.principal_name.map(Into::into);
                    *approval = policy.take_over(self.host, &approval.id, self.principal, principal).await?;
                }
            }
            let stored = StoredPause { id: pause.clone(), call: case.call, ..StoredPause::default() };
            let runs = case.approvals.iter().map(|approval| StoredRun { holder, ..approval.for_host() });
            found.get_or_insert(stored).runs.extend(runs);
        }
        Ok(found)
    }

    /// Records the denials, and refuses a verdict that contradicts an earlier one.
    pub async fn decide(&self, pauses: &[StoredPause], verdicts: &[Verdict]) -> Result<Vec<Resumption>, Refusal> {
        let mut heeded = Vec::new();
        for verdict in verdicts {
            let run = self.run_of(pauses, verdict)?;
            if run.staff {
                // All that is left of the caller's word is what the tool's precondition now says.
                let as_ruled = Verdict { approved: true, edit: run.edit.clone(), ..verdict.clone() };
                heeded.extend((run.status == ApprovalStatus::Approved).then_some(as_ruled));
                continue;
            }
            // Staff were not asked about the call as it was, which says nothing of the call as edited.
            if verdict.edit.is_some() && self.approvals.iter().any(|policy| policy.staff) {
                let message =
                    format!("The call to \"{}\" passes approval by staff, so only they can edit it", run.tool);
                return Err(Refusal::new("APPROVAL_BY_STAFF", message));
            }
            heeded.push(verdict.clone());
        }
        let verdicts = &heeded;
        // A yes writes nothing yet, so one that contradicts the ledger stops the denials too.
        let (yes, no): (Vec<_>, Vec<_>) = verdicts.iter().partition(|verdict| verdict.approved);
        for verdict in yes.into_iter().chain(no) {
            self.record(pauses, verdict, |approval| approval.hear(verdict, self.host.now())).await?;
        }
        Ok(pauses.iter().map(|pause| resumption(pause, verdicts)).collect())
    }

    /// Records each yes for a call that has to wait behind another, so that nobody is asked twice.
    pub async fn keep(&self, pauses: &[StoredPause], verdicts: &[Verdict]) -> Result<(), Refusal> {
        for verdict in verdicts {
            self.record(pauses, verdict, |approval| Ok(approval.keep(verdict, self.host.now()))).await?;
        }
        Ok(())
    }

    /// For a door that carries nothing from one try to the next: the pause that identical calls share where staff
    /// decide, until one of them has had its outcome. A call that never pauses leaves no record.
    pub async fn shared_pause(&self, call: &PauseId) -> Result<Option<PauseId>, Refusal> {
        let Some((ledger, key)) = self.shared_record(call) else { return Ok(None) };
        Ok(Some(ledger.read(self.host, key).await?.unwrap_or_else(|| call.clone())))
    }

    /// Says how a try at the shared `pause` has ended: it still waits, or the next identical call is a new one.
    pub async fn leave_shared(&self, call: &PauseId, pause: &PauseId, waits: bool) -> Result<(), Refusal> {
        let Some((ledger, key)) = self.shared_record(call) else { return Ok(()) };
        let renew = |stored: &mut Option<PauseId>| {
            let is_current = stored.as_ref().unwrap_or(call) == pause;
            *stored = Some(if waits { pause.clone() } else { PauseId::random() });
            Ok(is_current)
        };
        ledger.update(self.host, key, renew).await.map(drop)
    }

    fn shared_record(&self, call: &PauseId) -> Option<(Ledger, Key)> {
        let policy = self.approvals.iter().find(|policy| policy.staff)?;
        Some((policy.leads(), policy.key("shared pause", self.principal, call.as_str())))
    }

    /// Applies a caller's verdict, unless the approval is the staff's.
    async fn record(
        &self,
        pauses: &[StoredPause],
        verdict: &Verdict,
        apply: impl Fn(&mut Approval) -> Result<bool, Refusal>,
    ) -> Result<(), Refusal> {
        let holder = self.run_of(pauses, verdict)?.holder;
        let mut is_new = false;
        let change = |approval: &mut Approval| {
            is_new = !approval.staff && apply(approval)?;
            Ok(is_new)
        };
        let approval = self.approvals[holder].change(self.host, self.principal, &verdict.id, change).await?;
        if is_new {
            let pause = pauses.iter().find(|pause| pause.id == PauseId::of(&verdict.id));
            self.report(holder, &approval, pause.and_then(|pause| pause.call.clone()));
        }
        Ok(())
    }

    pub(super) fn report(&self, holder: usize, approval: &Approval, call: Option<String>) {
        let mut request = approval.as_request(call);
        request.run.holder = holder;
        self.decided.borrow_mut().push(request);
    }

    fn run_of<'a>(&self, pauses: &'a [StoredPause], verdict: &Verdict) -> Result<&'a StoredRun, Refusal> {
        pauses
            .iter()
            .flat_map(|pause| &pause.runs)
            .find(|run| run.id == verdict.id)
            .ok_or_else(|| not_found(self.approvals))
    }
}

fn resumption(pause: &StoredPause, verdicts: &[Verdict]) -> Resumption {
    let pending = pause.runs.iter().rfind(|run| run.status == ApprovalStatus::Pending);
    let mut resumption = Resumption {
        // A call that has been decided elsewhere goes on to fetch its outcome.
        restart: if pending.is_some() { Restart::Wait } else { Restart::AsMade },
        waiting: pending.or(pause.runs.first()).cloned(),
        ..Resumption::default()
    };
    for verdict in verdicts {
        let Some(run) = pause.runs.iter().find(|run| run.id == verdict.id) else { continue };
        // An edit of a run that a layer added or renamed has no way back through the layers.
        let is_models_call = run.is_first && pause.called.as_ref().is_none_or(|called| *called == run.tool);
        resumption.edit = verdict.edit.clone().filter(|_| is_models_call);
        resumption.restart = if resumption.edit.is_some() { Restart::AsEdited } else { Restart::AsMade };
        resumption.verdicts.push(verdict.clone());
    }
    resumption
}

pub fn not_found(approvals: &[std::rc::Rc<super::ToolApproval>]) -> Refusal {
    const MISSING: &str =
        "There is no such approval: it has expired, belongs to another principal, or was never asked for";
    let message = if approvals.is_empty() {
        "A call is waiting for approval, but there is no toolApproval in the middleware here".into()
    } else if approvals.iter().all(|policy| policy.has_store) {
        MISSING.into()
    } else {
        format!(
            "{MISSING}. Without a `store`, only the toolApproval() that paused a call knows of it. To resume with \
             another, or in another process, give them the same `store`: sqliteStore(path) or redisStore(url)"
        )
    };
    Refusal::new("APPROVAL_NOT_FOUND", message)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn restart(called: &str, is_first: bool, edit: Option<Option<&str>>) -> Restart {
        let run = StoredRun { id: "a".into(), tool: "pay".into(), is_first, ..StoredRun::default() };
        let pause = StoredPause { called: Some(called.into()), runs: vec![run], ..StoredPause::default() };
        let yes = |edit: Option<&str>| Verdict { id: "a".into(), edit: edit.map(Into::into), ..Verdict::default() };
        resumption(&pause, edit.map(yes).as_slice()).restart
    }

    #[test]
    fn only_an_edit_of_the_models_own_call_goes_back_through_the_layers() {
        assert_eq!(restart("pay", true, Some(Some("{}"))), Restart::AsEdited);
        assert_eq!(restart("tip", true, Some(Some("{}"))), Restart::AsMade);
        assert_eq!(restart("pay", false, Some(Some("{}"))), Restart::AsMade);
        assert_eq!(restart("pay", true, Some(None)), Restart::AsMade);
        assert_eq!(restart("pay", true, None), Restart::Wait);
    }
}
