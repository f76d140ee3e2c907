//! Gives every store the same seeded operations on virtual time. All must answer as the memory store does, which
//! holds the Lua scripts to `Meter` and `Account`.

use std::num::NonZeroU32;
use std::time::{Duration, Instant};

use fastrand::Rng;
use futures_lite::future::block_on;

use super::shared::{Backend, Batch, Operation, Output, Reading};
use super::*;

const START: Millis = 1_800_000_000_000;

fn key(number: u8) -> Key {
    Key([number; 16])
}

fn in_memory(store: &MemoryStore, operation: Operation, now: Millis) -> Output {
    fn done(pending: Pending<()>) -> Result<Output, StoreError> {
        block_on(pending).map(|()| Output::Done)
    }
    let answer = match operation {
        Operation::Recall(spec, key) => block_on(store.recall(spec, key, now)).map(Output::Recalled),
        Operation::Keep(spec, key, value) => done(store.keep(spec, key, value, now)),
        Operation::Clear(spec) => done(store.clear(spec)),
        Operation::Admit(quota, demand) => block_on(store.admit(quota, demand, now)).map(Output::Admission),
        Operation::Settle(quota, lease, settlement) => done(store.settle(quota, lease, settlement, now)),
        Operation::RenewPermit { .. } | Operation::RenewReservation { .. } => Ok(Output::Done),
        Operation::Pause { space, provider, for_ms } => done(store.pause(space, provider, for_ms, now)),
        Operation::Reserve(allowance, estimate) => {
            block_on(store.reserve(allowance, estimate, now)).map(Output::Spending)
        }
        Operation::Charge { space, reservation, used } => done(store.charge(space, reservation, used, now)),
        Operation::Gauge { space, key } => block_on(store.gauge(space, key, now)).map(Output::Gauge),
        Operation::Adjust { allowance, key, change } => {
            block_on(store.adjust(allowance, key, change, now)).map(Output::Balance)
        }
        Operation::Read(key) => block_on(store.read(key, now)).map(Output::Record),
        Operation::Swap { key, revision, value, ttl_ms } => {
            block_on(store.swap(key, revision, value, ttl_ms, now)).map(Output::Swapped)
        }
        Operation::Get { space, key } => block_on(store.get(space, key, now)).map(Output::Value),
        Operation::Replace { space, key, replacement } => {
            block_on(store.replace(space, key, replacement, now)).map(Output::Swapped)
        }
    };
    answer.unwrap()
}

/// Makes up operations, and remembers the leases and reservations that later ones can settle.
struct Workload {
    rng: Rng,
    quotas: Vec<Quota>,
    leases: Vec<(Quota, Lease)>,
    reservations: Vec<(Key, Reservation)>,
}

impl Workload {
    fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let mut quota = |space| Quota {
            space: key(space),
            max_requests: rng.choice([None, Some(1), Some(7), Some(90), Some(1_000_000_000_000_000)]).unwrap(),
            max_tokens: rng.choice([None, Some(100), Some(5000)]).unwrap(),
            max_concurrent: rng.choice([None, None, Some(1), Some(3)]).unwrap(),
            burst: rng.choice([0, 0, 1, 4, u32::MAX]).and_then(NonZeroU32::new),
        };
        // The first fills a window past its exact entries.
        let wide = Quota { space: key(0), max_requests: Some(1000), max_tokens: Some(44_000), ..Quota::default() };
        // Redis has a script of its own for the last.
        let requests = Quota { space: key(1), max_requests: Some(40), ..Quota::default() };
        let quotas = vec![wide, quota(1), quota(2), quota(3), requests];
        Self { rng, quotas, leases: Vec::new(), reservations: Vec::new() }
    }

    fn admission(&mut self, quota: usize, key: Key) -> Operation {
        let (rng, quota) = (&mut self.rng, self.quotas[quota]);
        let needed_tokens = rng.u64(0..=80);
        let demand = Demand {
            key,
            permit: rng.u64(..1 << 52),
            needed_tokens,
            reserved_tokens: quota.max_tokens.map_or(0, |_| needed_tokens + rng.choice([0, 0, 0, 30]).unwrap()),
            provider: rng.choice([None, Some(self::key(0)), Some(self::key(1))]).unwrap(),
            waiter: rng.choice([None, Some(1), Some(2), Some(3)]).unwrap(),
        };
        Operation::Admit(quota, demand)
    }

    fn next(&mut self, now: Millis) -> Operation {
        let rng = &mut self.rng;
        let (which, one_of_few, one_of_many) = (rng.u8(0..2), key(rng.u8(0..2)), key(rng.u8(0..7)));
        let (space, ttl_ms) = (key(which), rng.choice([40, 3000, 90_000, 1_000_000_000_000_000]).unwrap());
        let owner = rng.choice([None, Some(1), Some(1), Some(2), Some(3)]).unwrap().map(key);
        let spec = CacheSpec { space, ttl_ms, max_entries: 4, max_bytes: [60, 1000][usize::from(which)], owner };
        let value = "é\0\"😀".repeat(rng.usize(0..6));
        let max = [Amount { tokens: 900, cost: i64::MAX }, Amount { tokens: i64::MAX, cost: 5_000_000_000_000 }];
        // Now and then, a budget's period is that of another deployment.
        let period_ms =
            if rng.u8(..30) == 0 { rng.choice([None, Some(900)]).unwrap() } else { (which == 0).then_some(4000) };
        // The host's clock may be a little off the store's, or far behind it.
        let host_now = now + 500 - rng.choice([0, 500, 500, 1000, 30_000]).unwrap();
        let calendar =
            (which == 0 && now % 40_000 < 20_000).then(|| [0, 1, 2].map(|ahead| (host_now / 5000 + ahead) * 5000));
        let period_ms = period_ms.filter(|_| calendar.is_none());
        let allowance = Allowance { space, max: max[usize::from(which)], period_ms, calendar };
        let amount = Amount { tokens: rng.i64(0..200), cost: rng.i64(0..200_000_000_000) };
        match rng.u32(0..235) {
            0..50 => self.admission(0, key(0)),
            50..90 => {
                let quota = rng.usize(1..4);
                self.admission(quota, one_of_few)
            }
            90..130 if !self.leases.is_empty() => {
                let (quota, lease) = self.leases.swap_remove(rng.usize(..self.leases.len()));
                let used = Settlement::Used { tokens: rng.u64(0..110) };
                Operation::Settle(quota, lease, if rng.u8(0..5) == 0 { Settlement::Unsent } else { used })
            }
            130 => Operation::Pause { space, provider: one_of_few, for_ms: rng.u64(1..300) },
            131 => Operation::Clear(spec),
            132..147 => Operation::Keep(spec, one_of_many, value),
            147..158 => {
                let prompt = Amount { tokens: amount.tokens / 3, cost: amount.cost / 3 };
                let (id, reserved) = (rng.u64(..1 << 52), if rng.bool() { amount } else { amount.plus(amount) });
                Operation::Reserve(allowance, Estimate { key: one_of_few, id, prompt, needed: amount, reserved })
            }
            158..170 if !self.reservations.is_empty() => {
                let at = rng.usize(..self.reservations.len());
                // Some are charged twice.
                let (space, reservation) =
                    if rng.u8(..8) == 0 { self.reservations[at] } else { self.reservations.swap_remove(at) };
                Operation::Charge { space, reservation, used: amount }
            }
            170..178 => Operation::Swap { key: one_of_few, revision: rng.u64(0..3), value, ttl_ms: ttl_ms.min(90_000) },
            178..183 => Operation::Read(one_of_few),
            183..185 => Operation::Get { space, key: one_of_few },
            185..189 => {
                let [expected, next] =
                    [(); 2].map(|()| rng.choice([None, Some(""), Some("é\0")]).unwrap().map(String::from));
                Operation::Replace { space, key: one_of_few, replacement: Replacement { expected, next, ttl_ms } }
            }
            200..205 => Operation::Gauge { space: key(rng.u8(0..4)), key: one_of_few },
            210.. => {
                let Operation::Admit(quota, demand) = self.admission(4, key(2 + which)) else { unreachable!() };
                Operation::Admit(quota, Demand { waiter: None, ..demand })
            }
            205..210 => {
                let none = Amount::default();
                Operation::Adjust {
                    allowance,
                    key: one_of_few,
                    change: rng.choice([none, amount, none.minus(amount)]).unwrap(),
                }
            }
            _ => Operation::Recall(spec, one_of_many),
        }
    }

    fn note(&mut self, operation: &Operation, answer: &Output) {
        match (operation, answer) {
            (Operation::Admit(quota, _), Output::Admission(Admission::Admitted(lease))) => {
                self.leases.push((*quota, *lease));
            }
            (Operation::Reserve(allowance, _), Output::Spending(Spending::Reserved(reservation))) => {
                self.reservations.push((allowance.space, *reservation));
            }
            _ => {}
        }
    }

    fn renewals(&self) -> Vec<Operation> {
        let held = self.leases.iter().filter(|(quota, _)| quota.max_concurrent.is_some());
        let permits = held.map(|(quota, lease)| Operation::RenewPermit {
            space: quota.space,
            key: lease.key,
            permit: lease.permit,
        });
        let reservations =
            self.reservations.iter().map(|&(space, reservation)| Operation::RenewReservation { space, reservation });
        permits.chain(reservations).collect()
    }
}

fn compare_with_memory(seed: u64, mut backend: impl Backend, mut set_clock: impl FnMut(Millis)) {
    let (memory, mut workload, mut now) = (MemoryStore::default(), Workload::new(seed), START);
    for step in 0..900 {
        // Short steps fill the windows, and longer ones slide them. Round ones land exactly on expiries.
        now += match step {
            0..450 => 20 * workload.rng.u64(0..4),
            450..700 => 100 * workload.rng.u64(0..8),
            _ if step % 40 == 0 => workload.rng.u64(0..90_000),
            _ => workload.rng.u64(0..1500),
        };
        set_clock(now);
        let mut operations = workload.renewals();
        let mut expected = vec![Output::Done; operations.len()];
        for _ in 0..workload.rng.usize(1..24) {
            let operation = workload.next(now);
            let answer = in_memory(&memory, operation.clone(), now);
            workload.note(&operation, &answer);
            operations.push(operation);
            expected.push(answer);
        }
        // A reading that is taken in the future does not age.
        let deadline = Instant::now() + Duration::from_secs(60);
        let batch =
            Batch { operations: operations.clone(), reading: Some(Reading { now, taken_at: deadline }), deadline };
        let outcomes = runtime::runtime().block_on(backend.apply(batch)).unwrap();
        assert_eq!(outcomes.len(), operations.len());
        for ((operation, expected), outcome) in operations.iter().zip(expected).zip(outcomes) {
            assert_eq!(outcome, Ok(expected), "seed {seed}, step {step}: {operation:?}");
        }
    }
    runtime::runtime().block_on(backend.close());
}

const SEEDS: std::ops::Range<u64> = 0..4;

#[test]
fn sqlite_answers_as_memory_does() {
    let folder = tempfile::tempdir().unwrap();
    for seed in SEEDS {
        compare_with_memory(seed, Sqlite::new(folder.path().join(format!("{seed}.db"))), drop);
    }
}

#[derive(Default)]
struct Rows(std::sync::Mutex<std::collections::HashMap<String, String>>);

impl Database for Rows {
    async fn get(&self, key: &str) -> Result<Option<String>, String> {
        Ok(self.0.lock().unwrap().get(key).cloned())
    }

    async fn compare_and_swap(
        &self,
        key: &str,
        expected: Option<&str>,
        next: Option<&str>,
        _: Option<Millis>,
    ) -> Result<bool, String> {
        let mut rows = self.0.lock().unwrap();
        let unchanged = rows.get(key).map(String::as_str) == expected;
        match next {
            Some(next) if unchanged => drop(rows.insert(key.into(), next.into())),
            None if unchanged => drop(rows.remove(key)),
            _ => {}
        }
        Ok(unchanged)
    }
}

#[test]
fn a_custom_store_answers_as_memory_does() {
    SEEDS.for_each(|seed| compare_with_memory(seed, Custom::new(Rows::default()), drop));
}

#[cfg(unix)]
#[test]
fn redis_answers_as_memory_does() {
    use std::io::{BufRead, BufReader, Write};
    use std::process::{Child, Command, Stdio};

    struct Server(Child);
    impl Drop for Server {
        fn drop(&mut self) {
            let _ = self.0.kill().and_then(|()| self.0.wait());
        }
    }

    let folder = tempfile::tempdir().unwrap();
    let socket = folder.path().join("redis.sock");
    let mut command = Command::new(std::env::var("HOOKLINE_REDIS_SERVER").unwrap_or("redis-server".into()));
    command
        .args(["--port", "0", "--save", "", "--unixsocket"])
        .arg(&socket)
        .current_dir(&folder)
        .stdout(Stdio::piped());
    let Ok(mut server) = command.spawn().map(Server) else {
        assert!(std::env::var("HOOKLINE_REQUIRE_REDIS").as_deref() != Ok("1"), "redis-server is not installed");
        // Written directly, because the test runner hides what `eprintln!` says.
        return writeln!(
            std::io::stderr(),
            "\n*** SKIPPED: the Lua scripts, because redis-server is not installed ***"
        )
        .unwrap();
    };
    let mut log = BufReader::new(server.0.stdout.as_mut().unwrap()).lines();
    assert!(log.any(|line| line.unwrap().to_lowercase().contains("ready to accept connections")));

    let url = format!("redis+unix://{}", socket.display());
    let mut connection = ::redis::Client::open(url.as_str()).unwrap().get_connection().unwrap();
    for seed in SEEDS {
        let redis = Redis::new(&url, &format!("seed-{seed}"), Tls::default(), Duration::from_secs(60)).unwrap();
        let redis = redis.with_clock("local now, LINGER_MS = tonumber(redis.call('GET', 'now')), 600000");
        compare_with_memory(seed, redis, |now| ::redis::cmd("SET").arg("now").arg(now).exec(&mut connection).unwrap());
    }
}
