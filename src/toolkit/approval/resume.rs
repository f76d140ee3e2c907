//! Takes people's answers, before any of the calls that they answer goes on.

use super::case::{ApprovalStatus, StoredRun, Verdict};
use super::{Approvers, PauseId};
use crate::engine::Refusal;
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
    pub async fn find(&self, pause: &PauseId) -> Result<Option<StoredPause>, Refusal> {
        let mut found = None;
        for (holder, policy) in self.approvals.iter().enumerate() {
            let Some(case) = policy.case(self.host, self.principal, pause).await? else { continue };
            let stored = StoredPause { id: pause.clone(), call: case.call, ..StoredPause::default() };
            let runs = case.approvals.iter().map(|approval| StoredRun { holder, ..approval.for_host() });
            found.get_or_insert(stored).runs.extend(runs);
        }
        Ok(found)
    }

    /// Records the denials, and refuses a verdict that contradicts an earlier one.
    pub async fn decide(&self, pauses: &[StoredPause], verdicts: &[Verdict]) -> Result<Vec<Resumption>, Refusal> {
        // A yes writes nothing yet, so one that contradicts the ledger stops the denials too.
        let (yes, no): (Vec<_>, Vec<_>) = verdicts.iter().partition(|verdict| verdict.approved);
        for verdict in yes.into_iter().chain(no) {
            let policy = &self.approvals[self.run_of(pauses, verdict)?.holder];
            policy.change(self.host, self.principal, &verdict.id, |approval| approval.hear(verdict)).await?;
        }
        Ok(pauses.iter().map(|pause| resumption(pause, verdicts)).collect())
    }

    /// Records each yes for a call that has to wait behind another, so that nobody is asked twice.
    pub async fn keep(&self, pauses: &[StoredPause], verdicts: &[Verdict]) -> Result<(), Refusal> {
        for verdict in verdicts {
            let policy = &self.approvals[self.run_of(pauses, verdict)?.holder];
            policy.change(self.host, self.principal, &verdict.id, |approval| Ok(approval.keep(verdict))).await?;
        }
        Ok(())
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
