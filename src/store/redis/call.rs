//! Turns operations into the arguments of a script, and its reply into answers.

use std::borrow::Cow;

use foldhash::{HashMap, HashMapExt};
use redis::{Cmd, Script, Value};

use crate::store::meter::{EXACT_ENTRIES, GRACE_MS, GRAIN_MS, WINDOW_MS};
use crate::store::shared::{Operation, Output};
use crate::store::{
    Admission, Allowance, Amount, Balance, Demand, Estimate, Gauge, Key, LEASE_MS, Limit, Millis, Quota, Record,
    Settlement, Spending,
};

/// Part of every key, so that another layout never meets this one.
const FORMAT: &str = "v1";
/// Sets `now` to the server's time. A key lingers for a while after it is last needed.
pub const SERVER_CLOCK: &str =
    "local time = redis.call('TIME')\nlocal now, LINGER_MS = time[1] * 1000 + math.floor(time[2] / 1000), 5000";
/// Stands for a limit, a period or a usage that there is none of.
const NONE: f64 = -1.0;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Kind {
    Cache,
    Limit,
    Budget,
    Ledger,
    Values,
}

/// One cache, limiter, budget or record. Its keys share a hash tag, so one script can use them in a cluster.
pub type Subject = (Kind, Key);

pub fn subject_of(operation: &Operation) -> Subject {
    match operation {
        Operation::Recall(spec, _) | Operation::Keep(spec, ..) | Operation::Clear(spec) => (Kind::Cache, spec.space),
        Operation::Admit(quota, _) | Operation::Settle(quota, ..) => (Kind::Limit, quota.space),
        Operation::RenewPermit { space, .. } | Operation::Pause { space, .. } | Operation::Gauge { space, .. } => {
            (Kind::Limit, *space)
        }
        Operation::Reserve(allowance, _) | Operation::Adjust { allowance, .. } => (Kind::Budget, allowance.space),
        Operation::Charge { space, .. } | Operation::RenewReservation { space, .. } => (Kind::Budget, *space),
        Operation::Read(key) | Operation::Swap { key, .. } => (Kind::Ledger, *key),
        Operation::Get { space, .. } | Operation::Replace { space, .. } => (Kind::Values, *space),
    }
}

/// The most requests in a minute, if that is all that an operation asks about.
fn request_limit_of(operation: &Operation) -> Option<u64> {
    let Operation::Admit(quota, Demand { waiter: None, reserved_tokens: 0, .. }) = operation else { return None };
    quota.max_requests.filter(|_| quota.max_tokens.or(quota.max_concurrent).is_none() && quota.burst.is_none())
}

/// The source and the digest of each kind's script, and then of requests.lua.
pub struct Scripts([(String, String); 6]);

const REQUESTS_SCRIPT: usize = 5;

impl Scripts {
    pub fn new(clock: &str) -> Self {
        let constants = format!(
            "local WINDOW_MS, EXACT_ENTRIES, GRAIN_MS = {WINDOW_MS}, {EXACT_ENTRIES}, {GRAIN_MS}\n\
             local LEASE_MS, GRACE_MS = {LEASE_MS}, {GRACE_MS}"
        );
        let bodies = [
            include_str!("cache.lua"),
            concat!(include_str!("meter.lua"), include_str!("limit.lua")),
            include_str!("budget.lua"),
            include_str!("ledger.lua"),
            include_str!("values.lua"),
            concat!(include_str!("meter.lua"), include_str!("requests.lua")),
        ];
        Self(bodies.map(|body| {
            let source = [clock, &constants, include_str!("prelude.lua"), body, include_str!("call.lua")].join("\n");
            let digest = Script::new(&source).get_hash().to_owned();
            (source, digest)
        }))
    }
}

/// The operations of a batch that concern one subject.
pub struct Call<'a> {
    pub subject: Subject,
    /// Each operation's place in the batch.
    pub places: Vec<usize>,
    /// Whether requests.lua can run them all.
    counts_only_requests: bool,
    stem: String,
    keys: Vec<String>,
    key_places: HashMap<(Key, &'static str), usize>,
    numbers: Vec<u8>,
    texts: Vec<Cow<'a, str>>,
}

impl<'a> Call<'a> {
    pub fn new(prefix: &str, client: u64, subject: Subject, batch: &'a [Operation], places: Vec<usize>) -> Self {
        let (name, fixed): (_, &[_]) = match subject.0 {
            Kind::Cache => {
                ("cache", &["entries", "by-use", "by-expiry", "holdings", "by-owner", "entry-ranks", "byte-ranks"])
            }
            Kind::Limit => ("limit", &[]),
            Kind::Budget => ("budget", &[]),
            Kind::Ledger => ("ledger", &["record"]),
            Kind::Values => ("value", &[]),
        };
        let stem = format!("{prefix}:{FORMAT}:{name}:{{{}}}:", subject.1);
        let mut keys = Vec::with_capacity(2 + fixed.len() + places.len());
        keys.push(format!("{stem}receipt:{client:x}"));
        keys.extend(fixed.iter().map(|name| [&stem, *name].concat()));
        let operations = || places.iter().map(|place| &batch[*place]);
        let counts_only_requests = !places.is_empty() && operations().all(|each| request_limit_of(each).is_some());
        let key_places = HashMap::with_capacity(1 + places.len());
        let (numbers, texts) = Default::default();
        let mut call =
            Self { subject, places: Vec::new(), counts_only_requests, stem, keys, key_places, numbers, texts };
        call.numbers.reserve(places.len() * call.operation_size());
        operations().for_each(|operation| call.add(operation));
        Self { places, ..call }
    }

    /// The size of the script's `LAYOUT`: a byte, and some numbers.
    fn operation_size(&self) -> usize {
        let width = match self.subject.0 {
            Kind::Cache => 6,
            Kind::Limit if self.counts_only_requests => 3,
            Kind::Limit => 14,
            Kind::Budget => 15,
            Kind::Ledger => 3,
            Kind::Values => 4,
        };
        1 + width * size_of::<f64>()
    }

    /// An operation is the place of a function in the script's `operations`, and that function's arguments.
    fn add(&mut self, operation: &'a Operation) {
        let or_none = |limit: Option<u64>| limit.map_or(NONE, |limit| limit as f64);
        let pair = |amount: Amount| [amount.tokens as f64, amount.cost as f64];
        let renewal = |allowance: Allowance| {
            let [start, next, last] = allowance.calendar.map_or([NONE; 3], |starts| starts.map(|start| start as f64));
            [[or_none(allowance.period_ms), start], [next, last]]
        };
        let (function, numbers): (u8, &[f64]) = match *operation {
            Operation::Recall(spec, key) => (1, &[self.text(key.to_string()), spec.ttl_ms as f64]),
            Operation::Keep(spec, key, ref value) => {
                let (key, value) = (self.text(key.to_string()), self.text(value));
                let owner = self.text(spec.owner.unwrap_or_default().to_string());
                (2, &[key, value, spec.ttl_ms as f64, spec.max_entries as f64, spec.max_bytes as f64, owner])
            }
            Operation::Clear(spec) => (3, &[spec.owner.map_or(0.0, |owner| self.text(owner.to_string()))]),
            Operation::Admit(quota, demand) if self.counts_only_requests => {
                (1, &[self.key(demand.key, ""), self.pause(demand), or_none(quota.max_requests)])
            }
            Operation::Admit(quota, demand) => {
                let [meter, permits, reserved, spacing, burst] = self.meter(&quota, demand.key);
                let [requests, tokens, calls] =
                    [quota.max_requests, quota.max_tokens, quota.max_concurrent].map(or_none);
                let pause = self.pause(demand);
                let line = demand.waiter.map_or(0.0, |_| self.key(demand.key, ":line"));
                let [permit, needed, held, waiter] =
                    [demand.permit, demand.needed_tokens, demand.reserved_tokens, demand.waiter.unwrap_or(0)]
                        .map(|number| number as f64);
                (
                    1,
                    &[
                        meter, permits, reserved, permit, held, spacing, burst, needed, pause, line, waiter, requests,
                        tokens, calls,
                    ],
                )
            }
            Operation::Settle(quota, lease, settlement) => {
                let [meter, permits, reserved, spacing, _] = self.meter(&quota, lease.key);
                let used = if let Settlement::Used { tokens } = settlement { tokens as f64 } else { NONE };
                let [permit, held, entry] = [lease.permit, lease.tokens, lease.entry].map(|number| number as f64);
                (2, &[meter, permits, reserved, permit, held, spacing, entry, used])
            }
            Operation::RenewPermit { key, permit, .. } => (3, &[self.key(key, ":permits"), permit as f64]),
            Operation::Pause { provider, for_ms, .. } => (4, &[self.key(provider, ":pause"), for_ms as f64]),
            Operation::Gauge { key, .. } => (5, &[self.key(key, ""), self.key(key, ":reserved")]),
            Operation::Reserve(allowance, Estimate { key, id, prompt, needed, reserved }) => {
                let (account, amounts) = (self.account(key), [prompt, needed, reserved, allowance.max].map(pair));
                (1, &[&account, renewal(allowance).as_flattened(), amounts.as_flattened(), &[id as f64]].concat())
            }
            Operation::Charge { reservation, used, .. } => {
                let which = [reservation.id as f64, reservation.period as f64];
                (2, &[self.account(reservation.key), which, pair(reservation.prompt), pair(used)].concat())
            }
            Operation::RenewReservation { reservation, .. } => {
                (3, &[self.key(reservation.key, ":reserved"), reservation.id as f64])
            }
            Operation::Adjust { allowance, key, change } => {
                (4, &[&self.account(key), renewal(allowance).as_flattened(), &pair(change)].concat())
            }
            Operation::Read(_) => (1, &[]),
            Operation::Swap { revision, ref value, ttl_ms, .. } => {
                (2, &[revision as f64, self.text(value), ttl_ms as f64])
            }
            Operation::Get { key, .. } => (1, &[self.key(key, "")]),
            Operation::Replace { key, ref replacement, .. } => {
                let texts = [&replacement.expected, &replacement.next];
                let [expected, next] = texts.map(|text| text.as_ref().map_or(0.0, |text| self.text(text)));
                (2, &[self.key(key, ""), expected, next, replacement.ttl_ms as f64])
            }
        };
        let end = self.numbers.len() + self.operation_size();
        self.numbers.push(function);
        numbers.iter().for_each(|number| self.numbers.extend_from_slice(&number.to_le_bytes()));
        self.numbers.resize(end, 0);
    }

    fn meter(&mut self, quota: &Quota, key: Key) -> [f64; 5] {
        let permits = quota.max_concurrent.map_or(0.0, |_| self.key(key, ":permits"));
        let (spacing, burst) = quota.pacing().map_or((0, 0), |(spacing, burst)| (spacing.as_nanos(), burst.get()));
        let reserved = quota.max_tokens.map_or(0.0, |_| self.key(key, ":reserved"));
        [self.key(key, ""), permits, reserved, spacing as f64, burst.into()]
    }

    fn pause(&mut self, demand: Demand) -> f64 {
        demand.provider.map_or(0.0, |provider| self.key(provider, ":pause"))
    }

    fn account(&mut self, key: Key) -> [f64; 2] {
        [self.key(key, ""), self.key(key, ":reserved")]
    }

    /// A key's place in `KEYS`.
    fn key(&mut self, key: Key, suffix: &'static str) -> f64 {
        *self.key_places.entry((key, suffix)).or_insert_with(|| {
            self.keys.push([&self.stem, key.hex().as_str(), suffix].concat());
            self.keys.len()
        }) as f64
    }

    /// A text's place in `ARGV`.
    fn text(&mut self, text: impl Into<Cow<'a, str>>) -> f64 {
        self.texts.push(text.into());
        (3 + self.texts.len()) as f64
    }

    /// `deadline` is by the server's clock. Sending the script's source makes the server remember it.
    pub fn command(&self, scripts: &Scripts, with_source: bool, serial: u64, deadline: Millis) -> Cmd {
        let (source, digest) =
            &scripts.0[if self.counts_only_requests { REQUESTS_SCRIPT } else { self.subject.0 as usize }];
        let (name, script) = if with_source { ("EVAL", source) } else { ("EVALSHA", digest) };
        // A cache's operations can be repeated, and so can reads of values, so they need no receipt.
        let only_gets = self.subject.0 == Kind::Values && self.texts.is_empty();
        let serial = if self.subject.0 == Kind::Cache || only_gets { 0 } else { serial };
        let texts = self.keys.iter().map(String::as_str).chain(self.texts.iter().map(AsRef::as_ref));
        // With room for the name and the three numbers.
        let size = 64 + script.len() + self.numbers.len() + texts.map(str::len).sum::<usize>();
        let mut command = Cmd::with_capacity(6 + self.keys.len() + self.texts.len(), size);
        command.arg(name).arg(script).arg(self.keys.len()).arg(&self.keys).arg(serial).arg(deadline).arg(&self.numbers);
        for text in &self.texts {
            command.arg(text.as_bytes());
        }
        command
    }
}

/// `None` if the reply is not one that the scripts give.
pub fn output_of(operation: &Operation, reply: Value) -> Option<Output> {
    Some(match (operation, reply) {
        (Operation::Recall(..), Value::BulkString(value)) => Output::Recalled(String::from_utf8(value).ok()),
        (Operation::Recall(..), _) => Output::Recalled(None),
        (Operation::Admit(_, demand), Value::Int(word)) => {
            let limits = [
                Limit::Requests,
                Limit::Tokens,
                Limit::Pacing,
                Limit::Concurrency,
                Limit::Pause,
                Limit::Reserved,
                Limit::Line,
            ];
            let millis = word as Millis / 8;
            Output::Admission(match word as usize % 8 {
                0 => Admission::Admitted(demand.lease(millis)),
                verdict => Admission::Refused { limit: *limits.get(verdict - 1)?, wait_ms: millis },
            })
        }
        (Operation::Admit(..), _) => return None,
        (Operation::Reserve(..), Value::Int(..0)) => Output::Spending(Spending::Contended),
        (Operation::Reserve(_, estimate), Value::Int(period)) => {
            Output::Spending(Spending::Reserved(estimate.reservation(period as Millis)))
        }
        (Operation::Reserve(..), refusal) => {
            let (tokens, cost, renews_in_ms): (i64, i64, i64) = redis::from_redis_value(refusal).ok()?;
            let renews_in_ms = renews_in_ms.try_into().ok();
            Output::Spending(Spending::Refused { spent: Amount { tokens, cost }, renews_in_ms })
        }
        (Operation::Gauge { .. }, gauge) => {
            let (requests, tokens, clears_in_ms) = redis::from_redis_value(gauge).ok()?;
            Output::Gauge(Gauge { requests, tokens, clears_in_ms })
        }
        (Operation::Adjust { .. }, Value::Int(_)) => Output::Balance(Balance::default()),
        (Operation::Adjust { .. }, balance) => {
            let (tokens, cost, renews_in_ms, period): (i64, i64, i64, Millis) =
                redis::from_redis_value(balance).ok()?;
            let renews_in_ms = renews_in_ms.try_into().ok();
            Output::Balance(Balance { spent: Amount { tokens, cost }, period: Some(period), renews_in_ms })
        }
        (Operation::Read(_), Value::Int(_)) => Output::Record(None),
        (Operation::Read(_), record) => {
            let (revision, value) = redis::from_redis_value(record).ok()?;
            Output::Record(Some(Record { revision, value }))
        }
        (Operation::Get { .. }, Value::BulkString(value)) => Output::Value(Some(String::from_utf8(value).ok()?)),
        (Operation::Get { .. }, _) => Output::Value(None),
        (Operation::Swap { .. } | Operation::Replace { .. }, swapped) => Output::Swapped(swapped == Value::Int(1)),
        _ => Output::Done,
    })
}
