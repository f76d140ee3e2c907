//! The user's two functions, and the time that they are given.

use std::time::{Duration, Instant};

use tokio::time::{sleep, timeout_at};

use crate::store::Millis;
use crate::store::shared::Outcome;

/// A key outlives its content by this much, so that clocks need not agree exactly.
const LINGER_MS: Millis = 5000;
/// Ten years. A longer life is given as none, which every database can express.
const LONGEST_TTL_MS: Millis = 315_360_000_000;

/// A failure is its cause, in words that name the function. `None` is a key that is absent.
pub trait Database: Send + Sync + 'static {
    fn get(&self, key: &str) -> impl Future<Output = Outcome<Option<String>>> + Send;
    fn compare_and_swap(
        &self,
        key: &str,
        expected: Option<&str>,
        next: Option<&str>,
        ttl_ms: Option<Millis>,
    ) -> impl Future<Output = Outcome<bool>> + Send;
}

/// A database with a deadline, after which nothing more is asked of it.
pub struct Client<'a, D> {
    database: &'a D,
    deadline: Instant,
}

impl<D> Clone for Client<'_, D> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<D> Copy for Client<'_, D> {}

impl<'a, D: Database> Client<'a, D> {
    /// With a `share` of the time that is left.
    pub fn until(database: &'a D, deadline: Instant, share: f32) -> Self {
        let now = Instant::now();
        Self { database, deadline: now + deadline.saturating_duration_since(now).mul_f32(share) }
    }

    pub fn is_late(self) -> bool {
        Instant::now() >= self.deadline
    }

    pub async fn sleep(self, duration: Duration) {
        sleep(duration.min(self.deadline.saturating_duration_since(Instant::now()))).await;
    }

    pub async fn get(self, key: &str) -> Outcome<Option<String>> {
        self.in_time("get", || self.database.get(key)).await
    }

    /// `needed_ms` is how long `next` is of use.
    pub async fn swap(self, key: &str, expected: Option<&str>, next: Option<&str>, needed_ms: Millis) -> Outcome<bool> {
        let ttl_ms = (next.is_some() && needed_ms <= LONGEST_TTL_MS).then(|| needed_ms + LINGER_MS);
        self.in_time("compareAndSwap", || self.database.compare_and_swap(key, expected, next, ttl_ms)).await
    }

    pub async fn delete(self, key: &str) -> Outcome<bool> {
        match self.get(key).await? {
            Some(text) => self.swap(key, Some(&text), None, 0).await,
            None => Ok(false),
        }
    }

    async fn in_time<T, F: Future<Output = Outcome<T>>>(self, name: &str, call: impl FnOnce() -> F) -> Outcome<T> {
        let late = || Err(format!("`{name}` gave no answer within `timeoutMs`"));
        if self.is_late() { late() } else { timeout_at(self.deadline.into(), call()).await.unwrap_or_else(|_| late()) }
    }
}
