//! The delay between the attempts of a poll or a retry loop.

use std::time::Duration;

/// A delay of a quarter of the time already spent waiting, within fixed bounds.
///
/// It depends on the elapsed time and not on an attempt count, so it survives a restart of the caller, and
/// it adds at most 25% to the latency of the awaited condition.
#[derive(Debug, Clone, Copy)]
pub struct Backoff {
    min_delay: Duration,
    max_delay: Duration,
}

impl Backoff {
    /// Creates a backoff. `min_delay` must not exceed `max_delay`.
    pub const fn new(min_delay: Duration, max_delay: Duration) -> Self {
        Self { min_delay, max_delay }
    }

    /// Creates a backoff whose first attempts follow each other without delay.
    pub const fn up_to(max_delay: Duration) -> Self {
        Self::new(Duration::ZERO, max_delay)
    }

    /// Returns the delay before the next attempt, if the first attempt was `elapsed` ago.
    pub fn delay_after(self, elapsed: Duration) -> Duration {
        (elapsed / 4).clamp(self.min_delay, self.max_delay)
    }

    /// Sleeps for [`Self::delay_after`].
    pub async fn sleep_after(self, elapsed: Duration) {
        tokio::time::sleep(self.delay_after(elapsed)).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const BACKOFF: Backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(30));

    #[test]
    fn first_delay_is_the_minimum() {
        assert_eq!(BACKOFF.delay_after(Duration::ZERO), Duration::from_secs(1));
    }

    #[test]
    fn delay_is_a_quarter_of_the_elapsed_time() {
        assert_eq!(BACKOFF.delay_after(Duration::from_secs(40)), Duration::from_secs(10));
    }

    #[test]
    fn delay_stops_at_the_maximum() {
        assert_eq!(BACKOFF.delay_after(Duration::MAX), Duration::from_secs(30));
    }
}
