//! Pairs pauses with answers, for a framework that cannot carry a pause's id from the question to the answer.
//!
//! Such a framework shows a *ticket* only with the answer: a name that is the same for each replay of that answer, and
//! for no other. So the pauses of identical calls wait in a list, and each ticket takes one of them for good.

use serde::{Deserialize, Serialize};

use super::case::{Approval, State, Verdict};
use super::{Approvers, PauseId, ToolApproval};
use crate::engine::Refusal;
use crate::store::{Key, Millis};
use crate::wire::record;

/// The most pauses of one identical call that wait under one principal. The oldest leave first.
const MAX_WAITING: usize = 1000;
/// How long a list remembers who took a pause. By then the ticket has its own record.
const TAKEN_MS: Millis = 60_000;

record! {
    pub struct Ticket {
        name: String,
        /// The name that a denial of the same question would show, and when the model made the call, if hookline marked it.
        mark: Option<String>,
        issued_at: Option<Millis>,
        /// Of a denial.
        reason: Option<String>,
        /// Names the call by its id, tool and arguments. It is also the id that 0.1.0 gave the call's pause.
        call: PauseId,
        /// A pause that the call has just been given by the one who answers, to tell theirs from others'.
        probe: Option<PauseId>,
    }

    pub struct Redeemed {
        pause: Option<PauseId>,
        /// Hooks have made different runs of the waiting calls, so it takes a probe to choose.
        needs_probe: bool,
    }
}

#[derive(Debug, Default, Serialize, Deserialize)]
struct Waiting(Vec<Entry>);

#[derive(Debug, Serialize, Deserialize)]
struct Entry {
    pause: PauseId,
    /// The digest of the run that the hooks made of the call.
    run: String,
    /// When it was opened, or taken.
    at: Millis,
    taken_by: Option<String>,
    /// A denial cannot tell which run is its own, so it only uses up one of the entries, and a yes may swap with it.
    denied_by: Option<String>,
}

impl Waiting {
    fn prune(&mut self, now: Millis, ttl_ms: Millis) {
        self.0.retain(|entry| now.saturating_sub(entry.at) < if entry.taken_by.is_some() { TAKEN_MS } else { ttl_ms });
        self.0.drain(..self.0.len().saturating_sub(MAX_WAITING));
    }

    /// Among the entries that `fit`, the one that was opened closest to the ticket, or else last.
    fn closest(&self, ticket: &Ticket, fits: impl Fn(&Entry) -> bool) -> Option<usize> {
        let candidates = self.0.iter().enumerate().rev().filter(|(_, entry)| entry.taken_by.is_none() && fits(entry));
        Some(candidates.min_by_key(|(_, entry)| ticket.issued_at.map_or(0, |at| at.abs_diff(entry.at)))?.0)
    }

    fn take(&mut self, ticket: &Ticket, probed_run: Option<&str>, now: Millis) -> Redeemed {
        let is_own = |name: &Option<String>| name.as_ref() == Some(&ticket.name);
        if let Some(entry) = self.0.iter().find(|entry| is_own(&entry.taken_by)) {
            return Redeemed { pause: Some(entry.pause.clone()), needs_probe: false };
        }
        let is_denied = self.0.iter().any(|entry| ticket.mark.is_some() && entry.denied_by == ticket.mark);
        let Some(free) = self.closest(ticket, |entry| entry.denied_by.is_none()).filter(|_| !is_denied) else {
            return Redeemed::default();
        };
        let run = probed_run.unwrap_or(&self.0[free].run);
        if probed_run.is_none() && self.closest(ticket, |entry| entry.run != run).is_some() {
            return Redeemed { pause: None, needs_probe: true };
        }
        let alike = self.closest(ticket, |entry| entry.run == run);
        if let Some(denial) = alike.and_then(|alike| self.0[alike].denied_by.take()) {
            self.0[free].denied_by = Some(denial);
        }
        let entry = &mut self.0[alike.unwrap_or(free)];
        // Hooks that never make the same run twice leave only the probe as surely this caller's own.
        if let (None, Some(probe)) = (alike, &ticket.probe) {
            entry.pause = probe.clone();
        }
        (entry.taken_by, entry.at) = (Some(ticket.name.clone()), now);
        Redeemed { pause: Some(entry.pause.clone()), needs_probe: false }
    }

    /// Whether the ticket could take one of several pauses for the same run.
    fn is_ambiguous(&self, ticket: &Ticket, probed_run: Option<&str>) -> bool {
        let mut free = self.0.iter().filter(|entry| entry.taken_by.is_none());
        let is_new = !self.0.iter().any(|entry| entry.taken_by.as_ref() == Some(&ticket.name));
        is_new
            && match probed_run {
                Some(run) => free.filter(|entry| entry.run == run).count() > 1,
                None => free.next().is_some_and(|first| {
                    let mut others = free.peekable();
                    others.peek().is_some() && others.all(|entry| entry.run == first.run)
                }),
            }
    }

    /// Gives the pause of the entry that it has used up.
    fn deny(&mut self, ticket: &Ticket) -> Option<PauseId> {
        let is_known = |entry: &Entry| entry.denied_by.as_ref() == Some(&ticket.name);
        let free = self.closest(ticket, |entry| entry.denied_by.is_none()).filter(|_| !self.0.iter().any(is_known));
        let entry = &mut self.0[free?];
        entry.denied_by = Some(ticket.name.clone());
        Some(entry.pause.clone())
    }
}

impl Approvers<'_> {
    /// Lets a ticket for `call` take `pause`.
    pub async fn enlist(&self, call: &PauseId, pause: &PauseId) -> Result<(), Refusal> {
        let Some((policy, run)) = self.first_run(pause).await? else { return Ok(()) };
        let at = self.host.now();
        let add = |waiting: &mut Waiting| {
            waiting.0.push(Entry { pause: pause.clone(), run: run.clone(), at, taken_by: None, denied_by: None });
            true
        };
        self.change_list(policy, call, add).await
    }

    pub async fn redeem(&self, ticket: &Ticket) -> Result<Redeemed, Refusal> {
        for policy in self.approvals {
            if let Some(pause) = policy.ledger.read(self.host, self.ticket_key(policy, ticket)).await? {
                return Ok(Redeemed { pause: Some(pause), needs_probe: false });
            }
            if let Some(mark) = &ticket.mark
                && policy.ledger.read(self.host, denial_key(policy, mark)).await? == Some(true)
            {
                let message = "The call has already been denied, and a denial is final";
                return Err(Refusal::new("APPROVAL_ALREADY_DECIDED", message));
            }
        }
        if ticket.issued_at.is_none() && self.adopt(&ticket.call, &ticket.name).await? {
            return Ok(Redeemed { pause: Some(ticket.call.clone()), needs_probe: false });
        }
        let probed_run = match &ticket.probe {
            Some(probe) => Some(self.first_run(probe).await?.map(|(_, run)| run).unwrap_or_default()),
            None => None,
        };
        for policy in self.approvals.iter().filter(|policy| !self.has_expired(policy, ticket)) {
            let (mut redeemed, mut is_ambiguous) = (Redeemed::default(), false);
            let take = |waiting: &mut Waiting| {
                // A caller's answer comes with the ticket, so any of the pauses will do. The staff's is in the pause.
                is_ambiguous = policy.staff && waiting.is_ambiguous(ticket, probed_run.as_deref());
                if is_ambiguous {
                    return false;
                }
                redeemed = waiting.take(ticket, probed_run.as_deref(), self.host.now());
                redeemed.pause.is_some()
            };
            self.change_list(policy, &ticket.call, take).await?;
            if is_ambiguous {
                let message = "Several conversations wait for staff with the very same call, so it is not known which \
                               decision is this one's. Wrap the model with the same middleware as the tools, outside \
                               any other cache, and ask again";
                return Err(Refusal::new("APPROVAL_AMBIGUOUS", message));
            }
            if let Some(pause) = &redeemed.pause {
                self.write_once(policy, self.ticket_key(policy, ticket), pause.clone()).await?;
                if let Some(mark) = &ticket.mark {
                    self.write_once(policy, denial_key(policy, mark), false).await?;
                }
            }
            if redeemed != Redeemed::default() {
                return Ok(redeemed);
            }
        }
        Ok(Redeemed::default())
    }

    /// Takes a denial, which keeps the tickets with its name as their mark from taking a pause, unless one already has.
    pub async fn cancel(&self, ticket: &Ticket) -> Result<(), Refusal> {
        for (holder, policy) in self.approvals.iter().enumerate() {
            let key = denial_key(policy, &ticket.name);
            if policy.staff
                || self.has_expired(policy, ticket)
                || policy.ledger.read::<bool>(self.host, key).await?.is_some()
            {
                continue;
            }
            let mut denied = None;
            let deny = |waiting: &mut Waiting| {
                denied = waiting.deny(ticket);
                denied.is_some()
            };
            self.change_list(policy, &ticket.call, deny).await?;
            // The case stays pending, because a yes may yet swap with this denial.
            if let Some(pause) = denied.filter(|_| policy.on_decision)
                && let Some(case) = policy.case(self.host, self.principal, &pause).await?
                && let Some(first) = case.approvals.into_iter().next()
            {
                let no = Verdict {
                    by: self.principal_name.map(Into::into),
                    reason: ticket.reason.clone(),
                    ..Verdict::default()
                };
                let (state, decision) = (State::Denied { reason: None }, Some(no.decided_at(self.host.now())));
                self.report(holder, &Approval { state, decision, ..first }, case.call);
            }
            self.write_once(policy, key, true).await?;
        }
        Ok(())
    }

    /// 0.1.0 named a pause after its call. Tells whether there is such a pause, and `claimant` was the first to ask.
    pub async fn adopt(&self, pause: &PauseId, claimant: &str) -> Result<bool, Refusal> {
        let Some((policy, _)) = self.first_run(pause).await? else { return Ok(false) };
        let key = policy.key("adopted pause", self.principal, pause.as_str());
        Ok(self.write_once(policy, key, claimant.to_owned()).await?.as_deref() == Some(claimant))
    }

    /// Who holds a pause, and the digest of its first run.
    async fn first_run(&self, pause: &PauseId) -> Result<Option<(&ToolApproval, String)>, Refusal> {
        for policy in self.approvals {
            let case = policy.case(self.host, self.principal, pause).await?.unwrap_or_default();
            if let Some(Approval { tool, arguments, .. }) = case.approvals.first() {
                return Ok(Some((policy, Key::of(&[tool.as_bytes(), arguments.as_bytes()]).to_string())));
            }
        }
        Ok(None)
    }

    fn has_expired(&self, policy: &ToolApproval, ticket: &Ticket) -> bool {
        ticket.issued_at.is_some_and(|at| self.host.now().saturating_sub(at) >= policy.leads().ttl_ms)
    }

    fn ticket_key(&self, policy: &ToolApproval, ticket: &Ticket) -> Key {
        policy.key("ticket", self.principal, &format!("{}{}", ticket.call.as_str(), ticket.name))
    }

    async fn change_list(
        &self,
        policy: &ToolApproval,
        call: &PauseId,
        mut change: impl FnMut(&mut Waiting) -> bool,
    ) -> Result<(), Refusal> {
        let change = |waiting: &mut Option<Waiting>| {
            let waiting = waiting.get_or_insert_default();
            waiting.prune(self.host.now(), policy.leads().ttl_ms);
            Ok(change(waiting))
        };
        let key = policy.key("waiting pauses", self.principal, call.as_str());
        policy.leads().update(self.host, key, change).await.map(drop)
    }

    async fn write_once<T>(&self, policy: &ToolApproval, key: Key, value: T) -> Result<Option<T>, Refusal>
    where
        T: Clone + Serialize + serde::de::DeserializeOwned,
    {
        let write = |stored: &mut Option<T>| {
            let is_new = stored.is_none();
            stored.get_or_insert_with(|| value.clone());
            Ok(is_new)
        };
        policy.leads().update(self.host, key, write).await
    }
}

/// Of whether a mark was denied, or else approved. A denial shows in a model call, whose principal need not be the tool call's.
fn denial_key(policy: &ToolApproval, mark: &str) -> Key {
    policy.key("denied ticket", Key::default(), mark)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn waiting(runs: &[&str]) -> Waiting {
        let entry = |(run, at): (&&str, Millis)| Entry {
            pause: PauseId::of(&format!("{run}{at}")),
            run: (*run).into(),
            at,
            taken_by: None,
            denied_by: None,
        };
        Waiting(runs.iter().zip(0..).map(entry).collect())
    }

    fn ticket(name: &str, issued_at: Option<Millis>) -> Ticket {
        Ticket {
            name: name.into(),
            mark: Some(name.into()),
            issued_at,
            probe: Some(PauseId::of("probe")),
            ..Ticket::default()
        }
    }

    fn taken(waiting: &mut Waiting, ticket: &Ticket, probed_run: Option<&str>) -> Option<String> {
        waiting.take(ticket, probed_run, 9).pause.map(|pause| pause.as_str().into())
    }

    #[test]
    fn each_ticket_takes_one_pause_for_good() {
        let mut list = waiting(&["a", "a"]);
        let order = [("x", Some(0)), ("x", Some(0)), ("y", None), ("z", None)];
        let pauses = order.map(|(name, at)| taken(&mut list, &ticket(name, at), None));
        assert_eq!(pauses.each_ref().map(Option::as_deref), [Some("a0"), Some("a0"), Some("a1"), None]);
    }

    #[test]
    fn a_yes_gets_its_own_run_whichever_entry_a_denial_used_up() {
        let mut list = waiting(&["alice", "bob"]);
        assert!(list.deny(&ticket("alice", None)).is_some() && list.deny(&ticket("alice", None)).is_none());
        assert_eq!(taken(&mut list, &ticket("alice", None), Some("alice")), None);
        assert!(list.take(&ticket("bob", None), None, 9).needs_probe);
        assert_eq!(taken(&mut list, &ticket("bob", None), Some("bob")).as_deref(), Some("bob1"));
        assert_eq!(taken(&mut list, &ticket("forged", None), Some("alice")), None);
    }

    #[test]
    fn a_run_like_none_of_the_others_is_not_exchanged_for_one() {
        let mut list = waiting(&["a", "b"]);
        assert_eq!(taken(&mut list, &ticket("x", None), Some("c")).as_deref(), Some("probe"));
    }
}
