//! The one-time codes with which a browser logs in to the board.

use std::collections::HashMap;
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::{Mutex, MutexGuard};
use qd_system::clock;
use uuid::Uuid;

const LOGIN_CODE_TTL: Duration = Duration::from_mins(5);

/// The unused codes, each with its expiry time.
#[derive(Default)]
pub(crate) struct LoginCodes(Mutex<HashMap<String, Timestamp>>);

impl LoginCodes {
    pub fn issue(&self) -> String {
        let code = Uuid::new_v4().simple().to_string();
        self.lock_unexpired().insert(code.clone(), clock::now() + LOGIN_CODE_TTL);
        code
    }

    /// Invalidates `code`, and returns whether it was valid.
    pub fn redeem(&self, code: &str) -> bool {
        self.lock_unexpired().remove(code).is_some()
    }

    fn lock_unexpired(&self) -> MutexGuard<'_, HashMap<String, Timestamp>> {
        let now = clock::now();
        let mut codes = self.0.lock();
        codes.retain(|_, expires_at| *expires_at > now);
        codes
    }
}
