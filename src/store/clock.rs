use serde::{Deserialize, Serialize};

use super::Millis;

/// How far behind the others one process's reading may be by the time that it is observed.
const LAG_MS: Millis = 5000;

/// Turns readings of a wall clock into a time that never steps back.
///
/// Time goes on after a step back, so limits still recover. A later jump about as large, or larger, is taken as the
/// clock being put right, and unlocks nothing.
#[derive(Default, Serialize, Deserialize)]
pub struct SteadyClock {
    last_reading: Millis,
    stepped_back_ms: Millis,
    steady: Millis,
}

impl SteadyClock {
    pub fn observe(&mut self, reading: Millis) -> Millis {
        match reading.checked_sub(self.last_reading) {
            None => self.stepped_back_ms += self.last_reading - reading,
            Some(step) if step + LAG_MS.min(self.stepped_back_ms / 2) >= self.stepped_back_ms => {
                self.steady += step.saturating_sub(std::mem::take(&mut self.stepped_back_ms))
            }
            Some(step) => self.steady += step,
        }
        self.last_reading = reading;
        self.steady
    }

    /// For readings from several processes. One that merely lags is no step back, or time would gain with each.
    pub fn observe_shared(&mut self, reading: Millis) -> Millis {
        let lags = (reading..reading + LAG_MS).contains(&self.last_reading);
        if lags { self.steady } else { self.observe(reading) }
    }

    pub fn now(&self) -> Millis {
        self.steady
    }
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
    fn readings_out_of_order_add_no_time() {
        let mut clock = SteadyClock::default();
        assert_eq!([100, 90, 93, 96, 101].map(|reading| clock.observe_shared(reading)), [100, 100, 100, 100, 101]);
    }
}
