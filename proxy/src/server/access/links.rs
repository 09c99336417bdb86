//! The addresses at which a browser logs in and out.

use std::io;
use std::time::Duration;

use longhaul_store::TokenHash;
use moka::sync::Cache;

use crate::host::random_hex;

pub(super) const LOGIN_PATH: &str = "/_longhaul/login";
pub(super) const LOGOUT_PATH: &str = "/_longhaul/logout";
pub const LINK_MINUTES: u64 = 10;

/// The codes of the links that `longhaul dashboard` has given out. Each works once, so none that is left in a
/// terminal or in a browser's history is worth anything.
pub struct LoginLinks(Cache<TokenHash, ()>);

impl Default for LoginLinks {
    fn default() -> LoginLinks {
        let lifetime = Duration::from_secs(60 * LINK_MINUTES);
        LoginLinks(Cache::builder().time_to_live(lifetime).build())
    }
}

impl LoginLinks {
    /// Gives the path and query of a new link.
    pub fn issue(&self) -> io::Result<String> {
        let code = random_hex()?;
        self.0.insert(TokenHash::of(&code), ());
        Ok(format!("{LOGIN_PATH}?code={code}"))
    }

    pub(super) fn redeem(&self, code: &str) -> bool {
        let hash = TokenHash::of(code);
        // `remove` alone would also give one that has expired.
        self.0.contains_key(&hash) && self.0.remove(&hash).is_some()
    }
}
