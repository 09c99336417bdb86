//! Random ids, so that any replica can make one. Each is shown as 16 hex digits.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::sql::{FromValue, ToValue, Value};

#[derive(Debug, thiserror::Error)]
#[error("an id is 16 hex digits")]
pub struct BadId;

pub(crate) fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the operating system supplies random bytes");
    bytes
}

macro_rules! id {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub struct $name(pub u64);

        impl $name {
            pub fn random() -> Self {
                Self(u64::from_le_bytes(random()))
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
                let whole = text.len() == 16 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
                u64::from_str_radix(text, 16).ok().filter(|_| whole).map(Self).ok_or(BadId)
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
