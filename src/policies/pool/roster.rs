//! Who the members are for a call, and in which order a conversation prefers them.

use std::cell::RefCell;
use std::num::NonZeroUsize;
use std::rc::Rc;

use lru::LruCache;
use serde::Deserialize;

use super::health::{Health, Speed};
use crate::engine::{Provider, RequestSize};
use crate::policies::admission::Limiter;
use crate::policies::forecast::Forecast;
use crate::store::{Key, Quota, StateId, Store};
use crate::wire::record;

const MAX_REMEMBERED: NonZeroUsize = NonZeroUsize::new(10_000).unwrap();

pub type SharedHealth = Rc<RefCell<Health>>;

thread_local! {
    /// By store and member, so that a pool that is made for each request knows what the last one learned.
    static HEALTH: RefCell<LruCache<(StateId, Key), SharedHealth>> =
        RefCell::new(LruCache::sparse(MAX_REMEMBERED));
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct MemberOptions {
    pub id: Option<String>,
    /// The model that it serves, where its own name for that differs.
    pub model: Option<String>,
    pub weight: Option<f64>,
    pub max_requests_per_minute: Option<u64>,
    pub max_tokens_per_minute: Option<u64>,
}

impl MemberOptions {
    pub fn has_limits(&self) -> bool {
        self.max_requests_per_minute.or(self.max_tokens_per_minute).is_some()
    }
}

record! {
    /// An item of a pool's `providers`, as one call can use it.
    pub struct ListedMember {
        index: u32,
        provider: Provider,
        /// Whether it is the very object that the call was made to.
        is_own: bool,
        /// Whether it gets the request in the framework's own form.
        is_native: bool,
    }
}

impl ListedMember {
    fn model<'a>(&'a self, options: &'a [MemberOptions]) -> Option<&'a str> {
        options[self.index as usize].model.as_deref().or(self.provider.model.as_deref())
    }
}

pub struct Member {
    /// Its place in `providers`. The call's own provider has none, even if it is listed.
    pub index: Option<u32>,
    /// For messages.
    pub label: String,
    /// Names it in every process, whatever the door and whoever else is listed.
    pub key: Key,
    pub weight: f64,
    /// Whether it would get all of a request that is bound to its provider.
    pub is_native: bool,
    /// Keeps the limits that the user has stated.
    pub limiter: Option<Rc<Limiter>>,
    pub health: SharedHealth,
}

impl Member {
    pub fn max_tokens(&self) -> Option<u64> {
        self.limiter.as_ref()?.quota.max_tokens
    }

    pub fn can_fit(&self, size: RequestSize) -> bool {
        self.max_tokens().is_none_or(|max| Forecast::needed(size).total() <= max)
    }
}

pub struct Roster {
    members: Vec<Rc<Member>>,
    /// Whether nothing in `providers` is of the call's model.
    pub is_foreign: bool,
}

impl Roster {
    pub fn new(
        own: &Provider,
        listed: &[ListedMember],
        options: &[MemberOptions],
        state: StateId,
        store: &Rc<dyn Store>,
    ) -> Self {
        let twin = listed.iter().find(|each| each.is_own).or_else(|| listed.iter().find(|each| is_twin(each, own)));
        // Only an equal name shows an equal model: a fine-tune, a snapshot and a deployment may each be called anything.
        let model = twin.map_or(own.model.as_deref(), |twin| twin.model(options));
        let equals = listed.iter().filter(|each| each.model(options) == model);
        let is_foreign = equals.clone().next().is_none();
        // Members that cannot be told apart go by their order, so the one that is always there comes first.
        let unlisted = twin.is_none().then_some(None).into_iter();
        let mut places = Vec::new();
        let members = unlisted.chain(equals.map(Some)).map(|listed| {
            let is_own = listed.map(|each| each.index) == twin.map(|each| each.index);
            let stated = listed.map(|each| options[each.index as usize].clone()).unwrap_or_default();
            let place = place_of(listed.map_or(own, |each| &each.provider), stated.id.as_deref());
            let namesakes = places.iter().filter(|other| **other == place).count() as u64;
            places.push(place);
            let key = Key::of(&[&place.0, &namesakes.to_le_bytes()]);
            let label = listed.map_or("the call's own provider".into(), |each| format!("providers[{}]", each.index));
            let (max_requests, max_tokens) = (stated.max_requests_per_minute, stated.max_tokens_per_minute);
            let quota = Quota { max_requests, max_tokens, ..Quota::default() };
            Rc::new(Member {
                index: listed.filter(|_| !is_own).map(|each| each.index),
                key,
                weight: stated.weight.unwrap_or_else(|| share_of_limits(&stated, options)),
                is_native: listed.is_some_and(|each| each.is_native),
                limiter: stated.has_limits().then(|| Limiter::new(label.clone(), state, quota, None, store.clone())),
                health: HEALTH.with_borrow_mut(|known| known.get_or_insert((state, key), Rc::default).clone()),
                label,
            })
        });
        Self { members: members.collect(), is_foreign }
    }

    pub fn members(&self) -> &[Rc<Member>] {
        &self.members
    }

    pub fn usual_speed(&self) -> Option<Speed> {
        Speed::usual(self.members.iter().filter_map(|member| member.health.borrow().speed))
    }

    /// Weighted rendezvous hashing: each member draws a lot from its own key and the conversation's. All processes
    /// agree without sharing anything, and a member that comes or goes moves only its own conversations.
    pub fn ranked_for(&self, conversation: Key) -> Vec<Rc<Member>> {
        let lot = |member: &Rc<Member>| {
            let bits = u128::from_le_bytes(Key::of(&[&conversation.0, &member.key.0]).0) >> 76;
            let uniform = (bits as f64 + 0.5) / (1u64 << 52) as f64;
            (-uniform.ln() / member.weight.max(1e-30), member.clone())
        };
        let mut lots: Vec<_> = self.members.iter().map(lot).collect();
        lots.sort_by(|(one, _), (other, _)| one.total_cmp(other));
        lots.into_iter().map(|(_, member)| member).collect()
    }
}

/// Two objects that state no credential may have different keys, whatever their `id`. A provider and a framework's
/// model never have one route, so they are compared by their place.
fn is_twin(ListedMember { provider, is_native, .. }: &ListedMember, own: &Provider) -> bool {
    let is_same_place = || !is_native && own.url.is_some() && place_of(provider, None) == place_of(own, None);
    own.credential.is_some() && (provider.identity() == own.identity() || is_same_place())
}

/// A route, and an adapter's id for a model, may name an object, which no other process has.
fn place_of(provider: &Provider, id: Option<&str>) -> Key {
    let Provider { url, credential, model, name, .. } = provider;
    let parts = match (id, url.as_ref().or(credential.as_ref())) {
        (Some(id), _) => [Some("id"), Some(id), model.as_deref()],
        (None, Some(_)) => [url.as_deref(), credential.as_deref(), model.as_deref()],
        (None, None) => {
            [Some(name.as_str()), provider.id.as_deref().filter(|id| !id.contains("object:")), model.as_deref()]
        }
    };
    Key::of(&parts.map(|part| part.unwrap_or("").as_bytes()))
}

/// A member's limit against the mean of those that are stated, so that all fill at the same rate.
fn share_of_limits(member: &MemberOptions, all: &[MemberOptions]) -> f64 {
    let share = |limit: fn(&MemberOptions) -> Option<u64>| {
        let stated = || all.iter().filter_map(limit).map(|limit| limit as f64);
        Some(limit(member)? as f64 * stated().count() as f64 / stated().sum::<f64>())
    };
    share(|each| each.max_tokens_per_minute).or_else(|| share(|each| each.max_requests_per_minute)).unwrap_or(1.0)
}
