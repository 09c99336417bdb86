//! Values on their way to and from a database.

use std::borrow::Cow;

use longhaul_providers::{Api, Stop, Usd};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Result, StoreError};

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Value<'a> {
    Null,
    Int(i64),
    Real(f64),
    Text(Cow<'a, str>),
    Blob(Cow<'a, [u8]>),
    /// Only as a parameter.
    List(Vec<i64>),
}

impl Value<'_> {
    pub fn to_static(&self) -> Value<'static> {
        match self {
            Value::Null => Value::Null,
            Value::Int(number) => Value::Int(*number),
            Value::Real(number) => Value::Real(*number),
            Value::Text(text) => Value::Text(String::from(&**text).into()),
            Value::Blob(bytes) => Value::Blob(bytes.to_vec().into()),
            Value::List(numbers) => Value::List(numbers.clone()),
        }
    }
}

/// PostgreSQL's text cannot hold a NUL. JSON has it escaped, so edits stay exact.
pub(crate) fn storable(text: &str) -> Cow<'_, str> {
    if text.contains('\0') {
        text.replace('\0', "\u{fffd}").into()
    } else {
        text.into()
    }
}

/// One row of an answer, read from left to right.
pub(crate) struct Row(std::vec::IntoIter<Value<'static>>);

impl Row {
    pub fn new(values: Vec<Value<'static>>) -> Row {
        Row(values.into_iter())
    }

    pub fn take<T: FromValue>(&mut self) -> Result<T> {
        let wrong = || {
            StoreError::Corrupt(format!(
                "a column does not hold a {}",
                std::any::type_name::<T>()
            ))
        };
        self.0.next().and_then(T::from_value).ok_or_else(wrong)
    }

    /// Reads a null, such as the sum of no rows, as the default.
    pub fn or_default<T: FromValue + Default>(&mut self) -> Result<T> {
        self.take().map(Option::unwrap_or_default)
    }

    /// The columns that are left.
    pub fn values(&mut self) -> impl Iterator<Item = Value<'static>> {
        &mut self.0
    }

    pub fn json<T: DeserializeOwned>(&mut self) -> Result<T> {
        self.take().map(|Json(value)| value)
    }

    pub fn json_or_default<T: DeserializeOwned + Default>(&mut self) -> Result<T> {
        Ok(self
            .take::<Option<_>>()?
            .map(|Json(value)| value)
            .unwrap_or_default())
    }
}

pub(crate) trait ToValue {
    fn to_value(&self) -> Value<'_>;
}

pub(crate) trait FromValue: Sized {
    fn from_value(value: Value) -> Option<Self>;
}

/// Stored as JSON text.
pub(crate) struct Json<T>(pub T);

macro_rules! to_value {
    ($($type:ty: |$this:ident| $value:expr;)*) => {$(
        impl ToValue for $type {
            fn to_value(&self) -> Value<'_> {
                let $this = self;
                $value
            }
        }
    )*};
}

to_value! {
    bool: |flag| Value::Int(i64::from(*flag));
    // A NaN would fail its whole batch, again and again.
    f64: |number| Value::Real(if number.is_nan() { 0.0 } else { *number });
    Usd: |usd| Value::Int(usd.0);
    str: |text| Value::Text(text.into());
    String: |text| Value::Text(text.into());
    [u8]: |bytes| Value::Blob(bytes.into());
    Vec<u8>: |bytes| Value::Blob(bytes.into());
    [u64]: |list| Value::List(list.iter().map(|number| number.cast_signed()).collect());
    Vec<u64>: |list| list.as_slice().to_value();
}

macro_rules! from_value {
    ($($type:ty: $($pattern:pat => $value:expr),+;)*) => {$(
        impl FromValue for $type {
            fn from_value(value: Value) -> Option<Self> {
                match value {
                    $($pattern => Some($value),)+
                    _ => None,
                }
            }
        }
    )*};
}

from_value! {
    bool: Value::Int(number) => number != 0;
    f64: Value::Real(number) => number, Value::Int(number) => number as f64;
    Usd: Value::Int(nanos) => Usd(nanos);
    String: Value::Text(text) => text.into_owned();
    Vec<u8>: Value::Blob(bytes) => bytes.into_owned();
    [u8; 32]: Value::Blob(bytes) => bytes[..].try_into().ok()?;
}

macro_rules! integers {
    ($($type:ty),*) => {
        to_value! { $($type: |number| Value::Int(*number as i64);)* }
        from_value! { $($type: Value::Int(number) => number as $type;)* }
    };
}

integers!(i32, i64, u16, u32, u64, usize);

stored_by_name!(Api, Stop);

impl<T: ToValue + ?Sized> ToValue for &T {
    fn to_value(&self) -> Value<'_> {
        T::to_value(self)
    }
}

impl<T: ToValue> ToValue for Option<T> {
    fn to_value(&self) -> Value<'_> {
        self.as_ref().map_or(Value::Null, T::to_value)
    }
}

impl<T: FromValue> FromValue for Option<T> {
    fn from_value(value: Value) -> Option<Self> {
        if value == Value::Null {
            Some(None)
        } else {
            T::from_value(value).map(Some)
        }
    }
}

impl<T: Serialize> ToValue for Json<T> {
    fn to_value(&self) -> Value<'_> {
        serde_json::to_string(&self.0).map_or(Value::Null, |text| Value::Text(text.into()))
    }
}

impl<T: DeserializeOwned> FromValue for Json<T> {
    fn from_value(value: Value) -> Option<Self> {
        serde_json::from_str(&String::from_value(value)?)
            .ok()
            .map(Json)
    }
}
