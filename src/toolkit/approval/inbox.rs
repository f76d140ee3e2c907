//! Approval by staff: the lists of requests, and the decision that only they can make.
//!
//! The case is the truth, and the lists only lead to it. An entry is written before the change that it stands for and
//! removed after it, so a process that dies in between leaves one too many, which a reader passes over.

use foldhash::HashSet;
use futures_util::future::{try_join, try_join_all};
use serde::{Deserialize, Serialize};

use super::case::{Approval, Case, State, StoredRun, Verdict};
use super::{PauseId, ToolApproval};
use crate::engine::{Host, Refusal};
use crate::store::{Key, Millis};
use crate::wire::{choice, record};

/// When, and for whom, an approval was put before the staff.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Listing {
    principal: Option<String>,
    at: Millis,
    pub ttl_ms: Millis,
}

impl Listing {
    fn until(&self) -> Millis {
        self.at + self.ttl_ms
    }
}

choice! {
    pub enum RequestStatus { Pending = "pending", Approved = "approved", Denied = "denied" }
}

record! {
    /// An approval, for the inbox and for `onDecision`.
    pub struct StoredRequest {
        run: StoredRun,
        call: Option<String>,
        principal: Option<String>,
        details: Option<String>,
        schema: Option<String>,
        status: RequestStatus,
        asked_at: Option<Millis>,
        expires_at: Option<Millis>,
        by: Option<String>,
        reason: Option<String>,
        decided_at: Option<Millis>,
        /// Whether a conversation has come back for the yes.
        has_started: bool,
        /// Its place in the list that it was read from.
        cursor: Option<String>,
    }

    pub struct InboxQuery {
        status: RequestStatus,
        limit: usize,
        after: Option<String>,
    }

    pub struct Ruling {
        request: StoredRequest,
        /// Whether this made the decision, and did not just repeat it.
        is_new: bool,
    }
}

impl Approval {
    fn request_status(&self) -> RequestStatus {
        match self.state {
            State::Pending => RequestStatus::Pending,
            State::Denied { .. } => RequestStatus::Denied,
            _ => RequestStatus::Approved,
        }
    }

    pub(super) fn as_request(&self, call: Option<String>) -> StoredRequest {
        let (listing, decision) = (self.listing.as_ref(), self.decision.as_ref());
        StoredRequest {
            run: self.for_host(),
            call,
            principal: listing.and_then(|listing| listing.principal.clone()),
            details: self.details.clone(),
            schema: self.schema.clone(),
            status: self.request_status(),
            asked_at: listing.map(|listing| listing.at),
            expires_at: listing.map(|listing| decision.map_or(listing.at, |it| it.at) + listing.ttl_ms),
            by: decision.and_then(|decision| decision.by.clone()),
            reason: decision.and_then(|decision| decision.reason.clone()),
            decided_at: decision.map(|decision| decision.at),
            has_started: matches!(self.state, State::Running { .. } | State::Done { .. }),
            cursor: None,
        }
    }

    /// Whether staff have yet to be asked: it was opened for a caller to answer, or has outlived its entry.
    pub(super) fn needs_listing(&self, now: Millis) -> bool {
        match self.state {
            State::Pending => self.listing.as_ref().is_none_or(|listing| listing.until() <= now),
            State::Approved => !self.staff,
            _ => false,
        }
    }
}

impl ToolApproval {
    /// Writes what leads to an approval. It counts once the approval holds the listing.
    pub(super) async fn announce(
        &self,
        host: &dyn Host,
        id: &str,
        owner: Key,
        principal: Option<String>,
    ) -> Result<Listing, Refusal> {
        let listing = Listing { principal, at: host.now(), ttl_ms: self.ledger.ttl_ms };
        self.enter(host, RequestStatus::Pending, id, owner, listing.until()).await?;
        Ok(listing)
    }

    /// Puts an approval that is already stored before the staff. A caller's yes that it has kept no longer counts.
    pub(super) async fn take_over(
        &self,
        host: &dyn Host,
        id: &str,
        owner: Key,
        principal: Option<String>,
    ) -> Result<Approval, Refusal> {
        let listing = self.announce(host, id, owner, principal).await?;
        let list = |approval: &mut Approval| {
            let is_due = approval.needs_listing(listing.at);
            if is_due {
                (approval.staff, approval.listing) = (true, Some(listing.clone()));
                (approval.state, approval.edit, approval.decision) = (State::Pending, None, None);
            }
            Ok(is_due)
        };
        self.change(host, owner, id, list).await
    }

    /// Pending requests come oldest first, and decided ones newest first.
    pub async fn list(
        &self,
        host: &dyn Host,
        owner: Option<Key>,
        InboxQuery { status, limit, after }: InboxQuery,
    ) -> Result<Vec<StoredRequest>, Refusal> {
        let list = self.list_key(status, owner);
        let after = after.and_then(|after| after.parse().ok());
        let mut walk = self.indexes.walk(host, list, after, status != RequestStatus::Pending).await?;
        let (mut requests, mut seen) = (Vec::new(), HashSet::default());
        while requests.len() < limit {
            let entries = walk.next(host, limit - requests.len()).await?;
            if entries.is_empty() {
                break;
            }
            let found = try_join_all(entries.iter().map(|entry| self.request(host, &entry.name))).await?;
            let mut stale = Vec::new();
            // An entry that leads nowhere stays, because its case may be about to be written.
            for (entry, request) in entries.iter().zip(found).filter_map(|(entry, found)| Some((entry, found?))) {
                if request.status == status {
                    if request.expires_at == Some(entry.until) && seen.insert(entry.name.clone()) {
                        requests.push(StoredRequest { cursor: Some(entry.number.to_string()), ..request });
                    }
                } else if request.status != RequestStatus::Pending {
                    stale.push(self.indexes.remove(host, list, &entry.name, entry.until));
                }
            }
            try_join_all(stale).await?;
        }
        Ok(requests)
    }

    pub async fn request(&self, host: &dyn Host, id: &str) -> Result<Option<StoredRequest>, Refusal> {
        Ok(self.listed(host, id).await?.map(|(_, call, approval)| approval.as_request(call)))
    }

    /// The first decision stands. It may be repeated, but not contradicted.
    pub async fn rule(&self, host: &dyn Host, verdict: &Verdict) -> Result<Ruling, Refusal> {
        let missing =
            "There is no such request for approval: it has expired, or is in another `store` or under another `name`";
        let missing = || Refusal::new("APPROVAL_NOT_FOUND", missing);
        let (id, now) = (&verdict.id, host.now());
        let (owner, call, approval) = self.listed(host, id).await?.ok_or_else(missing)?;
        let listing = approval.listing.as_ref().ok_or_else(missing)?;
        if approval.state == State::Pending {
            let status = if verdict.approved { RequestStatus::Approved } else { RequestStatus::Denied };
            self.enter(host, status, id, owner, now + listing.ttl_ms).await?;
        }
        let mut is_new = false;
        let decide = |approval: &mut Approval| {
            is_new = approval.rule(verdict, now)?;
            Ok(is_new)
        };
        let request = self.change(host, owner, id, decide).await?.as_request(call);
        let lists = [None, Some(owner)].map(|owner| self.list_key(RequestStatus::Pending, owner));
        // The decision stands even if this fails, and the next reader removes the entries.
        let _ = try_join_all(lists.map(|list| self.indexes.remove(host, list, id, listing.until()))).await;
        Ok(Ruling { request, is_new })
    }

    /// The owner, the model's call and the approval that an id in the lists stands for.
    async fn listed(&self, host: &dyn Host, id: &str) -> Result<Option<(Key, Option<String>, Approval)>, Refusal> {
        let Some(owner) = self.ledger.read(host, self.owner_key(id)).await?.map(Key) else { return Ok(None) };
        let Case { call, approvals } = self.case(host, owner, &PauseId::of(id)).await?.unwrap_or_default();
        let approval = approvals.into_iter().find(|each| each.id == id && each.listing.is_some());
        Ok(approval.map(|approval| (owner, call, approval)))
    }

    async fn enter(
        &self,
        host: &dyn Host,
        status: RequestStatus,
        id: &str,
        owner: Key,
        until: Millis,
    ) -> Result<(), Refusal> {
        // A case is kept for `ttl_ms` again when its tool runs.
        let ledger = self.ledger.keeping(2 * until.saturating_sub(host.now()).max(1));
        let note = |stored: &mut Option<[u8; 16]>| {
            *stored = Some(owner.0);
            Ok(true)
        };
        let add = |owner| self.indexes.add(host, self.list_key(status, owner), id, until);
        try_join(ledger.update(host, self.owner_key(id), note), try_join(add(None), add(Some(owner)))).await.map(drop)
    }

    fn owner_key(&self, id: &str) -> Key {
        self.key("owner of a request", Key::default(), id)
    }

    fn list_key(&self, status: RequestStatus, owner: Option<Key>) -> Key {
        let kind = if owner.is_some() { "requests of one" } else { "requests of all" };
        self.key(kind, owner.unwrap_or_default(), status.name())
    }
}
