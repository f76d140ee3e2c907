//! The six guarantees, over seeded random lists, orders, failures and abort points.

use fastrand::Rng;
use serde_json::json;

use super::host::{FakeHost, Phase, Script, Seen, listed, simulate};
use crate::engine::{Hooks, Middleware, Origin, Plan};

const MAX_RETRIES: usize = 2;

fn random_list(rng: &mut Rng, limits: &[usize]) -> Vec<Middleware> {
    let model_hooks = Hooks::BEFORE_REQUEST | Hooks::AFTER_RESPONSE | Hooks::ON_ERROR;
    let mut list: Vec<_> = (0..rng.usize(..5)).map(|_| listed::hooks(rng.u32(..) & model_hooks)).collect();
    list.push(listed::hooks(Hooks::ON_ERROR));
    for limit in limits {
        let (concurrent, wait) = (rng.bool().then(|| rng.u32(1..4)), rng.bool().then(|| json!({})));
        let burst = (rng.u32(..4) == 0).then_some(2);
        let options =
            json!({ "maxRequestsPerMinute": limit, "maxConcurrent": concurrent, "wait": wait, "burst": burst });
        list.push(listed::limit(options));
    }
    list.extend(rng.bool().then(listed::cache));
    list.extend(rng.bool().then(|| listed::retry(json!({ "maxRetries": MAX_RETRIES }))));
    list.extend(rng.bool().then(|| listed::timeout(json!({ "requestMs": 4_000 }))));
    rng.shuffle(&mut list);
    list
}

fn random_script(rng: &mut Rng, list_len: usize) -> Script {
    let starts_at = rng.u64(..4) * rng.u64(..30_000);
    let phase = if rng.bool() { Phase::BeforeRequest } else { Phase::AfterResponse };
    Script {
        starts_at,
        aborts_at: (rng.u32(..4) == 0).then(|| starts_at + rng.u64(..8_000)),
        prompt: rng.u16(..6),
        streams: rng.bool(),
        attempts: (0..4)
            .map(|_| (rng.u64(..5_000), rng.choice([None, None, Some(503), Some(400)]).flatten()))
            .collect(),
        breaks_in_mid_stream: rng.bool(),
        hook_ms: rng.u64(..2) * rng.u64(..20_000),
        failing_hook: (rng.u32(..4) == 0).then(|| (phase, rng.usize(..list_len))),
        ..Script::default()
    }
}

fn check_call(host: &FakeHost, list: &[Middleware], has_cache: bool) {
    let seen = host.seen.borrow();
    let (ended_at, result) = host.ended.get().expect("every call ends");
    let listed = |bit: u32| (0..list.len()).filter(|at| list[*at].hooks.0 & bit != 0).collect::<Vec<_>>();
    let ran = |phase| {
        seen.iter()
            .filter_map(move |seen| if let Seen::Hook(p, at) = seen { (*p == phase).then_some(*at) } else { None })
    };
    let first = |wanted: fn(&Seen) -> bool| seen.iter().position(wanted);

    // 1. Hooks run once, in the listed order, on a hit too.
    let (before, mut after) = (listed(Hooks::BEFORE_REQUEST), listed(Hooks::AFTER_RESPONSE));
    after.reverse();
    let (ran_before, ran_after): (Vec<_>, Vec<_>) =
        (ran(Phase::BeforeRequest).collect(), ran(Phase::AfterResponse).collect());
    assert!(before.starts_with(&ran_before) && after.starts_with(&ran_after));
    assert!(result.is_err() || (ran_before == before && ran_after == after));

    // 2. The cache and the provider come after every hook that could change the request, and before any other.
    if let Some(answered) = first(|seen| matches!(seen, Seen::Sent { .. } | Seen::Loaded | Seen::Followed)) {
        assert_eq!(seen[..answered].iter().filter(|seen| matches!(seen, Seen::Hook(..))).count(), before.len());
    }
    if let Some(after_hook) = first(|seen| matches!(seen, Seen::Hook(Phase::AfterResponse, _))) {
        assert!(!seen[after_hook..].contains(&Seen::Saved));
    }

    // 4. onError sees each failure once, and the caller gets the last.
    let threw: Vec<_> =
        seen.iter().filter_map(|seen| if let Seen::Threw(id) = seen { Some(*id) } else { None }).collect();
    let shown: Vec<_> =
        seen.iter().filter_map(|seen| if let Seen::OnError(id) = seen { Some(*id) } else { None }).collect();
    match result {
        Err(failure) if failure.origin == Origin::Aborted => assert!(threw.starts_with(&shown)),
        Err(failure) => assert_eq!((&threw, threw.last()), (&shown, Some(&failure.error))),
        Ok(()) => assert_eq!(threw, shown),
    }

    // 5. Nothing is retried once content has gone out.
    assert!(host.sent_at().len() <= MAX_RETRIES + 1);
    if let Some(content) = first(|seen| *seen == Seen::ContentOut) {
        assert!(!seen[content..].iter().any(|seen| matches!(seen, Seen::Sent { .. })));
    }

    // 6. An abort ends the call at once, unless others are waiting for its reply.
    if let Some(aborts_at) = host.script.aborts_at.filter(|at| *at <= ended_at) {
        assert_eq!(result.map_err(|failure| failure.origin), Err(Origin::Aborted));
        assert!(has_cache || ended_at == aborts_at);
    }
}

#[test]
fn hold_for_any_list_order_failure_and_abort() {
    for seed in 0..1_500 {
        println!("seed {seed}");
        let mut rng = Rng::with_seed(seed);
        fastrand::seed(seed);
        let limits: Vec<_> = (0..rng.usize(..3)).map(|_| rng.usize(2..8)).collect();
        let list = random_list(&mut rng, &limits);
        let mut scripts: Vec<_> = (0..12).map(|_| random_script(&mut rng, list.len())).collect();
        // Long after the others, a call finds every permit returned.
        scripts.push(Script { starts_at: 10_000_000, prompt: 99, ..Script::default() });
        let plan = Plan::new(&list);
        let has_cache = plan.order.shares_attempts;
        let hosts = simulate(plan, &scripts);
        hosts.iter().for_each(|host| check_call(host, &list, has_cache));
        assert_eq!(hosts[12].ended.get(), Some((10_000_000, Ok(()))));

        // 3. No order exceeds a limit.
        let sent: Vec<_> = hosts.iter().flat_map(|host| host.sent_at()).collect();
        let busiest =
            sent.iter().map(|from| sent.iter().filter(|at| (*from..from + 60_000).contains(at)).count()).max();
        assert!(limits.iter().all(|limit| busiest <= Some(*limit)), "{busiest:?} requests in a minute, {limits:?}");
    }
}
