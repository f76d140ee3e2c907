//! The effects of the engine itself. A policy declares its own in its own file.

use serde_json::Value;

use super::record::Ending;
use super::{CallRecord, Provider, ProviderId, Reply, RequestSize};
use crate::wire::{ErrorId, Group, Json, Units, effects};

pub const GROUPS: &[Group] = &[TASK, CALL, REQUEST, PROVIDER, MODEL, ATTEMPT, MANUAL];

effects! {
    const TASK: TaskEffects by Task {
        /// Makes an error, cancels the effect under way with it, and throws it.
        Raise { refusal: String } -> ();
        /// Gives the caller the task's result or failure now, ahead of its end.
        AnswerCaller { failure: Option<ErrorId> } -> ();
    }

    const CALL: CallEffects by Task {
        /// Runs every `onError` hook. Throws the replacement, if one of them made one.
        RunOnError { error: ErrorId } -> ();
        /// The error and its causes, as JSON.
        DescribeError { error: ErrorId } -> String;
        GetPrincipal {} -> Option<Units>;
        /// Facts for a log line about the call's start or end, with conversation text only if `content` is set.
        Summarize { is_end: bool, content: bool } -> Json<Value>;
    }

    const REQUEST: RequestEffects by Task {
        /// Runs the `beforeRequest` hooks that have not run yet, up to the one at `until` in the plan's order.
        RunBeforeRequest { until: usize } -> ();
        RunAfterResponse {} -> ();
        /// The model that the latest reply names.
        GetAnsweredModel {} -> Option<String>;
        MeasureRequest {} -> RequestSize;
        DescribeProvider { provider: ProviderId } -> Provider;
        DescribeEnd { failure: Option<ErrorId> } -> Ending;
        /// Starts every `onSettled` hook, and waits for none.
        RunOnSettled { record: Json<CallRecord>, failure: Option<ErrorId> } -> ();
    }

    const PROVIDER: ProviderEffects by Task {
        CallProvider { provider: ProviderId } -> Reply;
        /// Whether the provider that has just failed has mended the request, and asks to be called again.
        TakeResend {} -> bool;
    }

    const ATTEMPT: AttemptEffects by Task {
        /// The provider that the `wrapAttempt` layers chose.
        GetChosenProvider {} -> ProviderId;
    }

    const MODEL: ModelEffects by Task {
        /// Runs the `wrapRequest` layers. Each call of the innermost `next` is a task of its own.
        RunWrapRequest {} -> Reply;
        /// Runs the `wrapAttempt` layers. Each call of the innermost `next` is a task of its own.
        RunWrapAttempt { number: u32, provider: ProviderId } -> Reply;
        /// Sends the reply to the stream's reader through `onChunk`, unless it has gone out live, and waits for that.
        Deliver {} -> ();
    }

    const MANUAL: ManualEffects by Task {
        /// Gives the request to a caller who calls the model by hand, and answers when they report back.
        HandOver {} -> Reply;
    }
}
