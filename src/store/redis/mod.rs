//! A store in Redis or Valkey. A batch is one script call for each cache, limiter, budget or record in it.

mod call;
mod link;

use std::time::{Duration, Instant};

use foldhash::HashMap;
use futures_util::future::join_all;
use redis::{ErrorKind, RedisError, RedisResult, ServerErrorKind, Value};

use self::call::{Call, SERVER_CLOCK, Scripts, Subject, output_of, subject_of};
pub use self::link::Tls;
use self::link::{Dialer, Link};
use super::shared::{Backend, Batch, Outcome, Reading};
use super::{Millis, unique_id};

/// A call is sent again after a broken connection, and after a deadline that misjudged the server's clock.
const ATTEMPTS: usize = 3;

pub struct Redis {
    dialer: Dialer,
    /// `None` while a batch is under way, so a batch that is given up on takes its connection with it.
    link: Option<Link>,
    scripts: Scripts,
    prefix: String,
    /// With `serial`, it names a call, so that the server applies it once however often it is sent.
    client: u64,
    serial: u64,
    server_clock: Option<Reading>,
    /// What the last batch was about. An empty batch asks the same nodes.
    subjects: Vec<Subject>,
}

enum Reply {
    Answers(Vec<Value>),
    Late,
}

impl Redis {
    /// It connects on first use.
    pub fn new(url: &str, prefix: &str, tls: Tls, timeout: Duration) -> Result<Self, String> {
        if prefix.contains(['{', '}']) {
            return Err("`prefix` must not hold { or }, which mark a key's slot in a cluster".into());
        }
        let dialer = Dialer::new(url, tls, timeout)?;
        let (scripts, prefix) = (Scripts::new(SERVER_CLOCK), prefix.strip_suffix(':').unwrap_or(prefix).into());
        let (link, serial, server_clock, subjects) = Default::default();
        Ok(Self { dialer, link, scripts, prefix, client: unique_id(), serial, server_clock, subjects })
    }

    /// Replaces the Lua that sets `now` and `LINGER_MS`.
    #[cfg(test)]
    pub fn with_clock(self, clock: &str) -> Self {
        Self { scripts: Scripts::new(clock), ..self }
    }

    fn calls_for<'a>(&mut self, batch: &'a Batch) -> Vec<Call<'a>> {
        let new_call = |(subject, places)| Call::new(&self.prefix, self.client, subject, &batch.operations, places);
        if batch.operations.is_empty() {
            return self.subjects.iter().map(|subject| new_call((*subject, Vec::new()))).collect();
        }
        let mut places = HashMap::<Subject, Vec<usize>>::default();
        for (place, operation) in batch.operations.iter().enumerate() {
            places.entry(subject_of(operation)).or_default().push(place);
        }
        self.subjects = places.keys().copied().collect();
        places.into_iter().map(new_call).collect()
    }

    /// Gives the server's time, and its reply.
    async fn send(&self, link: &Link, call: &Call<'_>, deadline: Instant) -> RedisResult<(Millis, Reply)> {
        // Until the server's time is known, a call is late, and its reply tells the time.
        let deadline = (self.server_clock)
            .map_or(0, |clock| clock.now + deadline.saturating_duration_since(clock.taken_at).as_millis() as Millis);
        let command = |with_source| call.command(&self.scripts, with_source, self.serial, deadline);
        let reply = match link.clone().send(&command(false)).await {
            Err(error) if error.kind() == ErrorKind::Server(ServerErrorKind::NoScript) => {
                link.clone().send(&command(true)).await?
            }
            reply => reply?,
        };
        match reply.into_sequence().unwrap_or_default().as_mut_slice() {
            [Value::Int(now)] => Ok((*now as Millis, Reply::Late)),
            [Value::Int(now), Value::Array(answers)] if answers.len() == call.places.len() => {
                Ok((*now as Millis, Reply::Answers(std::mem::take(answers))))
            }
            _ => Err((ErrorKind::UnexpectedReturnType, UNREADABLE).into()),
        }
    }
}

const UNREADABLE: &str = "its reply cannot be read";

/// Whether a new connection may do better. After a failover, the old one leads to a replica.
fn needs_new_link(error: &RedisError) -> bool {
    error.is_io_error()
        || error.is_unrecoverable_error()
        || error.is_cluster_error()
        || error.kind() == ErrorKind::Server(ServerErrorKind::ReadOnly)
}

impl Backend for Redis {
    fn name(&self) -> String {
        format!("Redis at {}", self.dialer.address())
    }

    fn location(&self) -> String {
        format!("{}/{}/{}", self.name(), self.dialer.database(), self.prefix)
    }

    async fn apply(&mut self, batch: Batch) -> Outcome<Vec<Outcome>> {
        self.serial += 1;
        let mut calls = self.calls_for(&batch);
        let mut outcomes: Vec<Option<Outcome>> = vec![None; batch.operations.len()];
        let mut cause = String::new();
        let mut is_answering = false;
        for _ in 0..ATTEMPTS {
            let link = match self.link.take() {
                Some(link) => link,
                None => match self.dialer.dial().await {
                    Ok(link) => link,
                    Err(error) => {
                        cause = self.dialer.explain(&error);
                        break;
                    }
                },
            };
            let replies = join_all(calls.iter().map(|call| self.send(&link, call, batch.deadline))).await;
            self.link = Some(link);
            for (call, reply) in std::mem::take(&mut calls).into_iter().zip(replies) {
                if let Ok((now, _)) = reply {
                    self.server_clock = Some(Reading { now, taken_at: Instant::now() });
                }
                match reply {
                    Ok((_, Reply::Answers(answers))) => {
                        is_answering = true;
                        for (place, answer) in call.places.into_iter().zip(answers) {
                            let answer = output_of(&batch.operations[place], answer);
                            outcomes[place] = Some(answer.ok_or_else(|| UNREADABLE.into()));
                        }
                    }
                    Ok((_, Reply::Late)) => {
                        cause = "the call reached it too late".into();
                        calls.push(call);
                    }
                    Err(error) if needs_new_link(&error) => {
                        (self.link, cause) = (None, self.dialer.explain(&error));
                        calls.push(call);
                    }
                    Err(error) => {
                        cause = self.dialer.explain(&error);
                        call.places.into_iter().for_each(|place| outcomes[place] = Some(Err(cause.clone())));
                    }
                }
            }
            if calls.is_empty() {
                break;
            }
        }
        if !is_answering {
            // Whatever the cause, the address may lead to a better server by now.
            self.link = None;
            return Err(cause);
        }
        Ok(outcomes.into_iter().map(|outcome| outcome.unwrap_or_else(|| Err(cause.clone()))).collect())
    }

    async fn close(&mut self) {
        self.link = None;
    }
}
