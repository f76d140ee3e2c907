use serde::{Deserialize, Serialize};

use super::Millis;

/// How far behind the others one process's reading may be by the time that it is observed.
const LAG_MS: Millis = 5000;
/// How long after a step back a jump forward is still taken for its correction.
const CORRECTION_MS: Millis = 3_600_000;

/// Turns readings of a wall clock into a time that never steps back.
///
/// Time goes on after a step back, so limits still recover. A jump about as large, or larger, that follows soon is
/// taken as the clock being put right, and unlocks nothing.
#[derive(Default, Serialize, Deserialize)]
pub struct SteadyClock {
    last_reading: Millis,
    stepped_back_ms: Millis,
    steady: Millis,
    /// By the steady time.
    stepped_back_at: Millis,
}

impl SteadyClock {
    pub fn observe(&mut self, reading: Millis) -> Millis {
        if self.steady >= self.stepped_back_at + CORRECTION_MS {
            self.stepped_back_ms = 0;
        }
        match reading.checked_sub(self.last_reading) {
            None => {
                self.stepped_back_ms += self.last_reading - reading;
                self.stepped_back_at = self.steady;
            }
            Some(step) if step + LAG_MS.min(self.stepped_back_ms / 2) >= self.stepped_back_ms => {
                self.steady += step.saturating_sub(std::mem::take(&mut self.stepped_back_ms))
            }
            Some(step) => self.steady += step,
        }
        self.last_reading = reading;
        self.steady
    }

    /// For readings from several processes. One that merely lags is no step back, or time would gain with each.
    /// Up to `at_least`, which the process has from a monotonic clock, a jump is time that has passed.
    #[cfg(any(test, feature = "custom", feature = "sqlite"))]
    pub fn observe_shared(&mut self, reading: Millis, at_least: Millis) -> Millis {
        let passed_ms = at_least.saturating_sub(self.steady).min(reading.saturating_sub(self.last_reading));
        self.steady += passed_ms;
        self.last_reading += passed_ms;
        let lags = (reading..reading + LAG_MS).contains(&self.last_reading);
        if lags { self.steady } else { self.observe(reading) }
    }

    #[cfg(any(feature = "custom", feature = "sqlite"))]
    pub fn now(&self) -> Millis {
        self.steady
    }

    /// Whether it has seen a step back that has been neither corrected nor forgotten.
    #[cfg(feature = "custom")]
    pub fn is_behind(&self) -> bool {
        self.stepped_back_ms > 0
    }
}

/// The system's clock, which a host's fake timers do not move.
#[cfg(any(feature = "custom", feature = "sqlite"))]
pub fn system_now() -> Millis {
    std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as Millis
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_step_back_and_its_correction_add_no_time() {
        let mut clock = SteadyClock::default();
        let times = [5_000_000, 1_000_000, 1_000_500, 5_000_600].map(|reading| clock.observe(reading));
        assert_eq!(times, [5_000_000, 5_000_000, 5_000_500, 5_000_600]);
    }

    #[test]
    fn a_correction_that_falls_a_little_short_adds_no_time() {
        let mut clock = SteadyClock::default();
        assert_eq!([5_000_000, 1_000_000, 4_999_990].map(|reading| clock.observe(reading)), [5_000_000; 3]);
    }

    #[test]
    fn a_quiet_spell_that_a_monotonic_clock_has_seen_is_no_correction() {
        let mut clock = SteadyClock::default();
        let readings = [(5_000_000, 0), (1_000_000, 5_000_000), (5_000_000, 9_000_000)];
        let times = readings.map(|(reading, at_least)| clock.observe_shared(reading, at_least));
        assert_eq!(times, [5_000_000, 5_000_000, 9_000_000]);
    }

    #[test]
    fn readings_out_of_order_add_no_time() {
        let mut clock = SteadyClock::default();
        assert_eq!([100, 90, 93, 96, 101].map(|reading| clock.observe_shared(reading, 0)), [100, 100, 100, 100, 101]);
    }
}
