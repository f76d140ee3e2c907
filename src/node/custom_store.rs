//! Carries a custom store's calls from the I/O thread to the user's functions, and their answers back.

use std::rc::Rc;
use std::sync::Mutex;
use std::time::Duration;

use futures_channel::oneshot;
use napi::Status;
use napi::bindgen_prelude::{Either, External, FnArgs};
use napi::threadsafe_function::{ThreadsafeFunction, ThreadsafeFunctionCallMode};
use napi_derive::napi;

use super::stores::StoreHandle;
use crate::store::{Custom, Database, Millis, SharedStore};

/// What `get` or `compareAndSwap` returned.
type Returned = Option<Either<String, bool>>;

/// Where the answer to one call goes.
pub struct Question(Mutex<Option<oneshot::Sender<Result<Returned, String>>>>);

type Arguments = FnArgs<(External<Question>, bool, String, Option<String>, Option<String>, Option<f64>)>;
/// It is weak: a process stays alive for the operations under way, as with any store.
type Ask = ThreadsafeFunction<Request, (), Arguments, Status, false, true>;

pub struct Request {
    question: Question,
    key: String,
    /// `expected`, `next` and `ttlMs`, unless it is a `get`.
    swap: Option<(Option<String>, Option<String>, Option<Millis>)>,
}

struct Functions(Ask);

impl Functions {
    async fn ask(
        &self,
        key: &str,
        swap: Option<(Option<String>, Option<String>, Option<Millis>)>,
    ) -> Result<Returned, String> {
        let (sender, answer) = oneshot::channel();
        let question = Question(Mutex::new(Some(sender)));
        self.0.call(Request { question, key: key.into(), swap }, ThreadsafeFunctionCallMode::NonBlocking);
        match answer.await {
            Ok(answer) => answer,
            // The function's promise was collected without settling, which is a call that hangs.
            Err(_) => std::future::pending().await,
        }
    }
}

impl Database for Functions {
    async fn get(&self, key: &str) -> Result<Option<String>, String> {
        Ok(if let Some(Either::A(text)) = self.ask(key, None).await? { Some(text) } else { None })
    }

    async fn compare_and_swap(
        &self,
        key: &str,
        expected: Option<&str>,
        next: Option<&str>,
        ttl_ms: Option<Millis>,
    ) -> Result<bool, String> {
        let swap = (expected.map(String::from), next.map(String::from), ttl_ms);
        Ok(matches!(self.ask(key, Some(swap)).await?, Some(Either::B(true))))
    }
}

#[napi(
    catch_unwind,
    ts_args_type = "ask: (question: Handle<'question'>, isSwap: boolean, key: string, expected: string | null, next: string | null, ttlMs: number | null) => void, timeoutMs: number",
    ts_return_type = "Handle<'store'>"
)]
pub fn custom_store(ask: napi::bindgen_prelude::Function<(), ()>, timeout_ms: u32) -> napi::Result<StoreHandle> {
    let ask = ask.build_threadsafe_function::<Request>().weak::<true>().build_callback(|context| {
        let Request { question, key, swap } = context.value;
        let is_swap = swap.is_some();
        let (expected, next, ttl_ms) = swap.unwrap_or_default();
        Ok(FnArgs::from((External::new(question), is_swap, key, expected, next, ttl_ms.map(|ttl_ms| ttl_ms as f64))))
    })?;
    let store = SharedStore::new(Custom::new(Functions(ask)), Duration::from_millis(timeout_ms.into()));
    Ok(External::new(Rc::new(store)))
}

/// Answers with what the function returned, or with the cause of its `failure`.
#[napi(
    catch_unwind,
    ts_args_type = "question: Handle<'question'>, returned?: string | boolean | null, failure?: string"
)]
pub fn answer_custom_store(
    question: &External<Question>,
    returned: Option<Either<String, bool>>,
    failure: Option<String>,
) {
    if let Some(sender) = question.0.lock().ok().and_then(|mut sender| sender.take()) {
        // Nobody listens after a timeout.
        let _ = sender.send(failure.map_or(Ok(returned), Err));
    }
}
