//! Single stories that show the order of a call.

use serde_json::json;

use super::host::{Phase, Script, Seen, listed, simulate};
use crate::engine::{Hooks, Middleware, Plan, Streaming};
use crate::wire::ErrorId;

fn seen(list: &[Middleware], scripts: &[Script]) -> Vec<Vec<Seen>> {
    simulate(Plan::new(list), scripts).iter().map(|host| host.seen.take()).collect()
}

fn one_a_minute() -> Middleware {
    listed::limit(json!({ "maxRequestsPerMinute": 1 }))
}

#[test]
fn a_limiter_refuses_between_the_hooks_that_it_is_listed_between() {
    let hook = || listed::hooks(Hooks::BEFORE_REQUEST);
    let calls = seen(&[hook(), one_a_minute(), hook()], &[Script::default(), Script::default()]);
    assert_eq!(
        calls[1],
        [Seen::Hook(Phase::BeforeRequest, 0), Seen::Raised("RATE_LIMITED".into()), Seen::Threw(ErrorId(0))]
    );
}

#[test]
fn a_hit_passes_a_full_limiter_that_is_listed_behind_the_cache_or_ahead_of_no_hook() {
    let hook = listed::hooks(Hooks::BEFORE_REQUEST);
    for list in [[listed::cache(), one_a_minute(), hook.clone()], [hook, one_a_minute(), listed::cache()]] {
        assert_eq!(seen(&list, &[Script::default(), Script::default()])[1].last(), Some(&Seen::Loaded));
    }
}

#[test]
fn a_follower_gets_the_reply_that_its_aborted_leader_asked_for() {
    let leader = Script { attempts: vec![(100, Some(503)), (100, None)], aborts_at: Some(50), ..Script::default() };
    let calls = seen(&[listed::cache(), listed::retry(json!({}))], &[leader, Script::default()]);
    assert_eq!((calls[0].last(), &calls[1][..]), (Some(&Seen::Saved), &[Seen::Followed][..]));
}

#[test]
fn a_timeout_is_retried_and_each_attempt_waits_for_the_limiter() {
    let limit = listed::limit(json!({ "maxRequestsPerMinute": 1, "wait": {} }));
    let list = [listed::timeout(json!({ "requestMs": 500 })), limit, listed::retry(json!({}))];
    let hosts = simulate(Plan::new(&list), &[Script { attempts: vec![(900, None), (400, None)], ..Script::default() }]);
    assert_eq!((hosts[0].sent_at(), hosts[0].ended.get()), (vec![0, 60_000], Some((60_400, Ok(())))));
}

#[test]
fn a_failed_tool_reaches_on_tool_result_and_a_paused_one_reaches_nothing() {
    let list = [listed::hooks(Hooks::ON_TOOL_CALL | Hooks::ON_TOOL_RESULT | Hooks::ON_ERROR)];
    let tool = Script { is_tool_call: true, ..Script::default() };
    let calls =
        seen(&list, &[Script { attempts: vec![(0, Some(500))], ..tool.clone() }, Script { tool_pauses: true, ..tool }]);
    assert_eq!(calls[0][2..], [Seen::Threw(ErrorId(0)), Seen::Hook(Phase::OnToolResult, 0)]);
    assert_eq!(calls[1], [Seen::Hook(Phase::OnToolCall, 0)]);
}

#[test]
fn a_stream_is_held_only_for_a_hook_that_could_replace_the_reply() {
    let holds = |hooks, streaming| Plan::new(&[Middleware { streaming, ..listed::hooks(hooks) }]).order.holds_stream;
    assert!(holds(Hooks::AFTER_RESPONSE, None) && holds(Hooks::WRAP_REQUEST, None));
    assert!(holds(Hooks::ON_CHUNK, Some(Streaming::Hold)));
    assert!(holds(Hooks::AFTER_RESPONSE | Hooks::ON_CHUNK, None));
    assert!(!holds(Hooks::AFTER_RESPONSE, Some(Streaming::Live)) && !holds(Hooks::ON_CHUNK, None));
    assert!(!holds(Hooks::BEFORE_REQUEST, None));
}
