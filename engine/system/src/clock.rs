//! The wall clock.

use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::TimeZone;

/// Returns the current time, truncated to the millisecond precision of the log.
#[expect(clippy::disallowed_methods, reason = "this is the one reading of the clock")]
pub fn now() -> Timestamp {
    Timestamp::from_millisecond(Timestamp::now().as_millisecond()).expect("the time is in range")
}

/// Returns the system's time zone.
pub fn local_time_zone() -> TimeZone {
    TimeZone::system()
}

/// Waits until the wall clock has reached `time`.
pub async fn sleep_until(time: Timestamp) {
    // Monotonic timers stop during system suspend, so a long wait rechecks the wall clock periodically.
    const MAX_SLEEP_INTERVAL: Duration = Duration::from_secs(300);
    while let Ok(remaining) = Duration::try_from(time.duration_since(now()))
        && !remaining.is_zero()
    {
        tokio::time::sleep(remaining.min(MAX_SLEEP_INTERVAL)).await;
    }
}

/// Returns an identifier that is unique to the current boot of this machine.
pub fn read_boot_id() -> std::io::Result<String> {
    if cfg!(target_os = "linux") {
        Ok(std::fs::read_to_string("/proc/sys/kernel/random/boot_id")?.trim().to_owned())
    } else {
        Ok(sysinfo::System::boot_time().map_err(std::io::Error::other)?.to_string())
    }
}
