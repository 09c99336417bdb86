//! The two databases behind one interface.
//!
//! Queries are written in the SQL that SQLite and PostgreSQL share, with parameters as `$1`. [`Dialect`] has the few
//! phrases that differ. Flags are stored as 0 and 1, and hashes and ids as signed integers with the same bits.

/// The parameters of a statement.
macro_rules! params {
    ($($value:expr),* $(,)?) => { &[$($crate::sql::ToValue::to_value(&$value)),*] };
}

/// Stores an enum as its serde name.
macro_rules! stored_by_name {
    ($($type:ty),*) => {$(
        impl $crate::sql::ToValue for $type {
            fn to_value(&self) -> $crate::sql::Value<'_> {
                match serde_json::to_value(self) {
                    Ok(serde_json::Value::String(name)) => $crate::sql::Value::Text(name.into()),
                    _ => $crate::sql::Value::Null,
                }
            }
        }

        impl $crate::sql::FromValue for $type {
            fn from_value(value: $crate::sql::Value) -> Option<Self> {
                let name = <String as $crate::sql::FromValue>::from_value(value)?;
                serde_json::from_value(name.into()).ok()
            }
        }
    )*};
}

mod backend;
mod database;
mod dialect;
mod insert;
mod migrations;
mod pool;
#[cfg(feature = "postgres")]
pub(crate) mod postgres;
pub(crate) mod sqlite;
mod value;

pub use backend::{Access, Leftover};
pub(crate) use backend::{Db, Erased, Intent};
pub(crate) use database::Database;
pub use database::Stamp;
pub(crate) use dialect::Dialect;
pub(crate) use insert::{Insert, placeholders};
pub(crate) use value::{FromValue, Json, Row, ToValue, Value, storable};

/// The version that a changed value gets, by which a copy tells which of two is newer. It is the time in the parameter
/// `now`, or one more than before if the clock has gone back.
pub(crate) fn next_version(column: &str, now: &str) -> String {
    format!("CASE WHEN {column} < {now} THEN {now} ELSE {column} + 1 END")
}
