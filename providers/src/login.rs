//! Whose subscription a request is on. Tokens are renewed every few hours, so they do not tell.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;

use crate::json::Node;

/// The user whom a ChatGPT token is for.
pub fn subject_of(token: &str) -> Option<String> {
    let claims = BASE64_URL_SAFE_NO_PAD
        .decode(token.split('.').nth(1)?.trim_end_matches('='))
        .ok()?;
    Some(Node::root(&claims).get("sub")?.text()?.into_owned())
}

/// The account that Claude Code names in a request's metadata: as JSON, or in older versions between underscores.
pub fn account_in(body: &[u8]) -> Option<String> {
    let user = Node::root(body).path(&["metadata", "user_id"])?.text()?;
    let account = match user.split_once("_account_") {
        Some((_, rest)) => rest.split('_').next()?.to_owned(),
        None => Node::root(user.as_bytes())
            .word("account_uuid")
            .into_owned(),
    };
    (!account.is_empty()).then_some(account)
}
