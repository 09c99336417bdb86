//! Random ids, so that any replica can make one. Each is shown as 16 hex digits.

use std::fmt;
use std::str::FromStr;
use std::sync::atomic::{AtomicI64, Ordering};

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use xxhash_rust::xxh3::xxh3_64;

use crate::random::random_bytes;
use crate::sql::{FromValue, ToValue, Value};

#[derive(Debug, thiserror::Error)]
#[error("an id is 16 hex digits")]
pub struct BadId;

macro_rules! id {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub struct $name(pub u64);

        impl $name {
            pub fn random() -> Self {
                Self(u64::from_le_bytes(random_bytes()))
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.pad(&format!("{:016x}", self.0))
            }
        }

        impl FromStr for $name {
            type Err = BadId;

            fn from_str(text: &str) -> Result<Self, BadId> {
                if text.len() != 16 || !text.bytes().all(|byte| byte.is_ascii_hexdigit()) {
                    return Err(BadId);
                }
                u64::from_str_radix(text, 16).map(Self).map_err(|_| BadId)
            }
        }

        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
            }
        }

        impl ToValue for $name {
            fn to_value(&self) -> Value<'_> {
                self.0.to_value()
            }
        }

        impl FromValue for $name {
            fn from_value(value: Value) -> Option<Self> {
                u64::from_value(value).map(Self)
            }
        }
    };
}

id!(ConversationId);
id! {
    /// Names a revision, and the view that it and its ancestors add up to.
    ViewId
}
id! {
    /// Lets a ledger row that is written twice count once.
    CallId
}

impl ConversationId {
    /// That of a session's log. It is the same in every import, so that what was forgotten stays so.
    pub fn of_logged(session: &str, agent: Option<&str>) -> ConversationId {
        ConversationId(xxh3_64(
            format!("{session}\n{}", agent.unwrap_or_default()).as_bytes(),
        ))
    }
}

/// The time in microseconds, never the same twice.
pub(crate) fn next_serial() -> i64 {
    static LAST: AtomicI64 = AtomicI64::new(0);
    LAST.fetch_max(jiff::Timestamp::now().as_microsecond(), Ordering::Relaxed);
    LAST.fetch_add(1, Ordering::Relaxed)
}
