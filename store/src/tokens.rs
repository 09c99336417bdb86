//! Access tokens. Only their hashes are stored.

use std::fmt;

use longhaul_providers::Seconds;
use serde::{Deserialize, Serialize};

use crate::random::random_bytes;
use crate::sql::{Intent, Row};
use crate::{Result, Store};

/// What every token starts with, so that it can be told from a path and found by secret scanners.
pub const TOKEN_PREFIX: &str = "lh_";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TokenRole {
    /// May send model calls.
    Agent,
    /// May also read and control its tenant's conversations.
    Admin,
}

stored_by_name!(TokenRole);

impl fmt::Display for TokenRole {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TokenHash([u8; 32]);

impl TokenHash {
    /// A token is 160 random bits, so a fast hash is enough.
    pub fn of(secret: &str) -> TokenHash {
        TokenHash(blake3::hash(secret.as_bytes()).into())
    }

    /// Names the token in lists and logs.
    pub fn id(&self) -> String {
        hex(&self.0[..6])
    }
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

#[derive(Clone, Debug, PartialEq)]
pub struct Token {
    pub hash: TokenHash,
    pub tenant: String,
    pub role: TokenRole,
    pub label: String,
    pub created_at: Seconds,
    pub revoked_at: Option<Seconds>,
}

const SELECT: &str = "SELECT hash, tenant, role, label, created_at, revoked_at FROM tokens";

fn read(row: &mut Row) -> Result<Token> {
    Ok(Token {
        hash: TokenHash(row.take()?),
        tenant: row.take()?,
        role: row.take()?,
        label: row.take()?,
        created_at: row.take()?,
        revoked_at: row.take()?,
    })
}

impl Store {
    /// Returns the secret, which cannot be had again. Creates the tenant if it is new.
    pub fn create_token(
        &self,
        tenant: &str,
        role: TokenRole,
        label: &str,
        now: Seconds,
    ) -> Result<String> {
        self.tenant(tenant)?;
        let secret = format!("{TOKEN_PREFIX}{}", hex(&random_bytes::<20>()));
        let insert = "INSERT INTO tokens (hash, tenant, role, label, created_at) VALUES ($1, $2, $3, $4, $5)";
        let TokenHash(hash) = TokenHash::of(&secret);
        self.database.transaction(Intent::Background, |db| {
            db.execute(insert, params![hash[..], tenant, role, label, now])
        })?;
        Ok(secret)
    }

    pub fn token(&self, TokenHash(hash): TokenHash) -> Result<Option<Token>> {
        self.database.read_urgently(|db| {
            db.row(
                &format!("{SELECT} WHERE hash = $1"),
                params![hash[..]],
                read,
            )
        })
    }

    /// Oldest first, revoked ones included.
    pub fn tokens(&self) -> Result<Vec<Token>> {
        self.database
            .read(|db| db.rows(&format!("{SELECT} ORDER BY created_at"), &[], read))
    }

    pub fn revoke_token(&self, TokenHash(hash): TokenHash, now: Seconds) -> Result<()> {
        let update = "UPDATE tokens SET revoked_at = $2 WHERE hash = $1 AND revoked_at IS NULL";
        self.database
            .transaction(Intent::Background, |db| {
                db.execute(update, params![hash[..], now])
            })
            .map(drop)
    }
}
