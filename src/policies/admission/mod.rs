//! Admission to a limit, whatever is being limited: the queue, the wait, and a rate limit's permits.

mod limiter;
mod queue;
mod rates;
mod waitlist;

pub use self::limiter::{Limiter, Permit};
pub use self::rates::Rates;
pub use self::waitlist::{Denial, Wait, Waitlist};
