use super::Millis;

/// Turns readings of a wall clock into a time that never steps back.
///
/// Time goes on after a step back, so limits still recover. A later jump at least as large is taken as the clock
/// being put right, and unlocks nothing.
#[derive(Default)]
pub struct SteadyClock {
    last_reading: Millis,
    stepped_back_ms: Millis,
    steady: Millis,
}

impl SteadyClock {
    pub fn observe(&mut self, reading: Millis) -> Millis {
        match reading.checked_sub(self.last_reading) {
            None => self.stepped_back_ms += self.last_reading - reading,
            Some(step) if step >= self.stepped_back_ms => {
                self.steady += step - std::mem::take(&mut self.stepped_back_ms)
            }
            Some(step) => self.steady += step,
        }
        self.last_reading = reading;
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
}
