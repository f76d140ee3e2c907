//! The effects of the engine itself. A policy declares its own in its own file.

use serde_json::Value;

use super::{Provider, ProviderId, Reply, RequestSize};
use crate::wire::{ErrorId, Group, Json, Units, effects};

pub const GROUPS: &[Group] = &[TASK, CALL, REQUEST, MODEL, MANUAL];

effects! {
    const TASK: TaskEffects by Task {
        /// Makes an error, cancels the effect under way with it, and throws it.
        Raise { refusal: String } -> ();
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
    }

    const MODEL: ModelEffects by Task {
        /// Runs the `wrapRequest` layers. Each call of the innermost `next` is a task of its own.
        RunWrapRequest {} -> Reply;
        CallProvider { provider: ProviderId } -> Reply;
        /// Sends the reply to the stream's reader through `onChunk`, unless it has gone out live, and waits for that.
        Deliver {} -> ();
    }

    const MANUAL: ManualEffects by Task {
        /// Gives the request to a caller who calls the model by hand, and answers when they report back.
        HandOver {} -> Reply;
    }
}
