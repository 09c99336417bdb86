//! Values in PostgreSQL's wire format.

use std::error::Error;

use bytes::BytesMut;
use tokio_postgres::types::{FromSql, IsNull, ToSql, Type, to_sql_checked};

use crate::sql::value::{Row, Value, storable};

type BoxError = Box<dyn Error + Send + Sync>;

pub(super) fn row(row: &tokio_postgres::Row) -> Result<Row, tokio_postgres::Error> {
    (0..row.len())
        .map(|column| row.try_get(column))
        .collect::<Result<_, _>>()
        .map(Row::new)
}

impl ToSql for Value<'_> {
    fn to_sql(&self, wanted: &Type, out: &mut BytesMut) -> Result<IsNull, BoxError> {
        match self {
            Value::Null => Ok(IsNull::Yes),
            Value::Int(number) if *wanted == Type::INT4 => {
                i32::try_from(*number)?.to_sql(wanted, out)
            }
            Value::Int(number) if *wanted == Type::FLOAT8 => (*number as f64).to_sql(wanted, out),
            Value::Int(number) => number.to_sql_checked(wanted, out),
            Value::Real(number) => number.to_sql_checked(wanted, out),
            Value::Text(text) => storable(text).to_sql_checked(wanted, out),
            Value::Blob(bytes) => bytes.to_sql_checked(wanted, out),
            Value::List(numbers) => numbers.to_sql_checked(wanted, out),
        }
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}

impl FromSql<'_> for Value<'static> {
    fn from_sql(kind: &Type, raw: &[u8]) -> Result<Self, BoxError> {
        Ok(match *kind {
            Type::INT8 => Value::Int(i64::from_sql(kind, raw)?),
            Type::INT4 => Value::Int(i32::from_sql(kind, raw)?.into()),
            Type::BOOL => Value::Int(bool::from_sql(kind, raw)?.into()),
            Type::NUMERIC => Value::Int(whole_number(raw).ok_or("a sum is not a 64-bit integer")?),
            Type::FLOAT8 => Value::Real(f64::from_sql(kind, raw)?),
            Type::BYTEA => Value::Blob(raw.to_vec().into()),
            _ => Value::Text(String::from_sql(kind, raw)?.into()),
        })
    }

    fn from_sql_null(_: &Type) -> Result<Self, BoxError> {
        Ok(Value::Null)
    }

    fn accepts(_: &Type) -> bool {
        true
    }
}

/// Reads a `numeric`, which is what a sum of integers comes as: a header, then digits in base 10,000.
fn whole_number(raw: &[u8]) -> Option<i64> {
    let words: Vec<i16> = raw
        .as_chunks()
        .0
        .iter()
        .map(|word| i16::from_be_bytes(*word))
        .collect();
    let [_count, weight, sign, 0, digits @ ..] = &words[..] else {
        return None;
    };
    let mut padded = digits
        .iter()
        .chain(std::iter::repeat(&0))
        .take(usize::try_from(weight + 1).ok()?);
    let size = padded.try_fold(0_i64, |size, digit| {
        size.checked_mul(10_000)?.checked_add((*digit).into())
    })?;
    Some(if *sign == 0 { size } else { -size })
}
