//! Days, weeks and months in a time zone. The host knows the zone's offsets, so the engine carries no database of them.

use std::cell::Cell;

use jiff::civil::{Date, date};
use jiff::{SignedDuration, ToSpan};

use crate::engine::{Host, Position};
use crate::store::Millis;
use crate::wire::{choice, effects};

const DAY_MS: i64 = 86_400_000;
const EPOCH: Date = date(1970, 1, 1);

effects! {
    pub const EFFECTS: CalendarEffects by Builtin {
        /// How many milliseconds the zone's clocks are ahead of UTC at that time. It never throws.
        ZoneOffset { time: f64 } -> f64;
    }
}

choice! {
    pub enum Period {
        Day = "day",
        Week = "week",
        Month = "month",
    }
}

pub struct Calendar {
    period: Period,
    /// The last answer, which holds until its period ends.
    starts: Cell<[Millis; 3]>,
}

impl Calendar {
    pub fn new(period: Period) -> Self {
        Self { period, starts: Cell::default() }
    }

    pub fn last_starts(&self) -> [Millis; 3] {
        self.starts.get()
    }

    /// When the current period starts, and the next two. A week starts on Monday. `at` is the place of the built-in
    /// that knows the zone.
    pub async fn starts(&self, host: &dyn Host, at: Position) -> [Millis; 3] {
        let (now, known) = (host.now(), self.starts.get());
        if (known[0]..known[1]).contains(&now) {
            return known;
        }
        let offset = async |time: i64| host.ask(at, ZoneOffset { time: time as f64 }).await.unwrap_or(0.0) as i64;
        let today = EPOCH.saturating_add(SignedDuration::from_millis(now as i64 + offset(now as i64).await));
        let (first_day, length) = match self.period {
            Period::Day => (today, 1.day()),
            Period::Week => (today.saturating_sub(today.weekday().to_monday_zero_offset().days()), 1.week()),
            Period::Month => (today.first_of_month(), 1.month()),
        };
        let mut starts = [0; 3];
        for (start, day) in starts.iter_mut().zip(first_day.series(length)) {
            // Clocks may change near midnight, and skip it or pass it twice. The day starts when it first shows.
            let midnight = day.duration_since(EPOCH).as_millis() as i64;
            let [before, after] = [offset(midnight - DAY_MS).await, offset(midnight + DAY_MS).await];
            let (early, late) = (midnight - before.max(after), midnight - before.min(after));
            *start = if early + offset(early).await >= midnight { early } else { late }.max(0) as Millis;
        }
        self.starts.set(starts);
        starts
    }
}
