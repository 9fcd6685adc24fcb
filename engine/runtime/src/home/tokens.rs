//! Bearer tokens and their principals. A connection alone does not authenticate a client.

use qd_core::names::WatchName;
use qd_core::principal::Principal;
use qd_system::files;
use subtle::ConstantTimeEq;
use uuid::Uuid;

use crate::{Home, Result};

pub struct Tokens {
    captain_token: String,
}

impl Tokens {
    pub const MATE_PREFIX: &str = "qd_mate_";
    pub const WATCH_PREFIX: &str = "qd_watch_";

    /// Reads the captain's token, or returns `None` if it has not been created.
    pub fn read_captain_token(home: &Home) -> Result<Option<String>> {
        Ok(files::read_text(&home.token_path(), 1024)?
            .map(|token| token.trim().to_owned())
            .filter(|token| !token.is_empty()))
    }

    pub(crate) fn load_or_create(home: &Home) -> Result<Self> {
        if let Some(captain_token) = Self::read_captain_token(home)? {
            return Ok(Self { captain_token });
        }
        let captain_token = format!("qd_{}{}", Uuid::new_v4().simple(), Uuid::new_v4().simple());
        files::write_atomic(&home.token_path(), captain_token.as_bytes())?;
        Ok(Self { captain_token })
    }

    /// Derives a watch's token from the captain's token, so it survives a restart without being stored.
    pub(crate) fn watch_token(&self, watch: &WatchName) -> String {
        let key = blake3::derive_key("quarterdeck watch tokens", self.captain_token.as_bytes());
        format!(
            "{}{}_{watch}",
            Self::WATCH_PREFIX,
            blake3::keyed_hash(&key, watch.as_str().as_bytes()).to_hex()
        )
    }

    pub(crate) fn mate_token(&self) -> String {
        Self::derive_mate_token(&self.captain_token)
    }

    /// Derives the mate's token from `captain_token`.
    pub fn derive_mate_token(captain_token: &str) -> String {
        format!(
            "{}{}",
            Self::MATE_PREFIX,
            blake3::Hash::from(blake3::derive_key("quarterdeck mate token", captain_token.as_bytes()))
                .to_hex()
        )
    }

    /// Derives the key that a browser must send with `cookie`. It is bound to the port in `url`, so it is
    /// useless to a process that takes over that port.
    pub fn derive_browser_key(&self, url: &str, cookie: &str) -> String {
        let key = blake3::derive_key("quarterdeck browser keys", self.captain_token.as_bytes());
        blake3::keyed_hash(&key, format!("{url} {cookie}").as_bytes()).to_hex().to_string()
    }

    pub fn authenticate(&self, token: &str) -> Option<Principal> {
        let (expected, principal) = match token.strip_prefix(Self::WATCH_PREFIX) {
            Some(suffix) => {
                let watch = suffix.split_once('_')?.1.parse().ok()?;
                (self.watch_token(&watch), Principal::Watch(watch))
            }
            None if token.starts_with(Self::MATE_PREFIX) => (self.mate_token(), Principal::Mate),
            None => (self.captain_token.clone(), Principal::Captain),
        };
        bool::from(token.as_bytes().ct_eq(expected.as_bytes())).then_some(principal)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::home::testing::TestHome;

    #[test]
    fn derived_tokens_survive_a_restart() {
        let home = TestHome::new();
        let watch: WatchName = "disk-space".parse().unwrap();
        let before = Tokens::load_or_create(&home).unwrap();
        let after = Tokens::load_or_create(&home).unwrap();

        assert_eq!(after.authenticate(&before.mate_token()), Some(Principal::Mate));
        assert_eq!(after.authenticate(&before.watch_token(&watch)), Some(Principal::Watch(watch)));
    }

    #[test]
    fn watch_token_is_bound_to_its_name() {
        let tokens = Tokens::load_or_create(&TestHome::new()).unwrap();
        let renamed = tokens.watch_token(&"disk".parse().unwrap()).replace("_disk", "_pr-watch");
        assert_eq!(tokens.authenticate(&renamed), None);
    }
}
