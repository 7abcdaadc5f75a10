//! The three kinds of value that go into queries and come out of them.

use anyhow::{Context, Result};
use levada_model::Digest;
use levada_model::record::RunId;
use postgres::types::{IsNull, Type, to_sql_checked};
use rusqlite::types::{ToSqlOutput, ValueRef};
use serde::de::DeserializeOwned;

#[derive(Clone, Copy, Debug)]
pub enum Value<'a> {
    Int(i64),
    Text(Option<&'a str>),
    Bytes(&'a [u8]),
}

macro_rules! values {
    ($($value:expr),*) => { [$($crate::db::Value::from($value)),*] };
}
pub(crate) use values;

macro_rules! conversions {
    ($($from:ty => $convert:expr,)*) => {$(
        impl<'a> From<$from> for Value<'a> {
            fn from(value: $from) -> Self {
                let convert: fn($from) -> Self = $convert;
                convert(value)
            }
        }
    )*};
}

conversions! {
    bool => |flag| Self::Int(flag.into()),
    u8 => |number| Self::Int(number.into()),
    u32 => |number| Self::Int(number.into()),
    i32 => |number| Self::Int(number.into()),
    i64 => Self::Int,
    RunId => |run| Self::Int(run.0.into()),
    Option<&'a str> => Self::Text,
    &'a str => |text| Self::Text(Some(text)),
    &'a String => |text| Self::Text(Some(text)),
    &'a [u8] => Self::Bytes,
    &'a Vec<u8> => |bytes| Self::Bytes(bytes),
    &'a Digest => |digest| Self::Bytes(&digest.0),
}

impl Value<'_> {
    pub fn size(&self) -> usize {
        match self {
            Self::Int(_) => size_of::<i64>(),
            Self::Text(text) => text.map_or(0, str::len),
            Self::Bytes(bytes) => bytes.len(),
        }
    }

    /// Its type in PostgreSQL, and that of an array of such.
    pub fn types(&self) -> (Type, Type) {
        match self {
            Self::Int(_) => (Type::INT8, Type::INT8_ARRAY),
            Self::Text(_) => (Type::TEXT, Type::TEXT_ARRAY),
            Self::Bytes(_) => (Type::BYTEA, Type::BYTEA_ARRAY),
        }
    }
}

impl rusqlite::ToSql for Value<'_> {
    fn to_sql(&self) -> rusqlite::Result<ToSqlOutput<'_>> {
        Ok(ToSqlOutput::Borrowed(match *self {
            Self::Int(number) => ValueRef::Integer(number),
            Self::Text(text) => text.into(),
            Self::Bytes(bytes) => ValueRef::Blob(bytes),
        }))
    }
}

impl postgres::types::ToSql for Value<'_> {
    fn to_sql(
        &self,
        kind: &Type,
        out: &mut bytes::BytesMut,
    ) -> Result<IsNull, Box<dyn std::error::Error + Sync + Send>> {
        match self {
            Self::Int(number) => number.to_sql_checked(kind, out),
            Self::Text(text) => text.to_sql_checked(kind, out),
            Self::Bytes(bytes) => bytes.to_sql_checked(kind, out),
        }
    }

    /// Each variant checks for itself.
    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}

#[derive(Clone, Copy)]
pub enum Row<'a> {
    Sqlite(&'a rusqlite::Row<'a>),
    Postgres(&'a postgres::Row),
}

impl<'a> Row<'a> {
    /// PostgreSQL must have it as a `BIGINT`.
    pub fn int<T: TryFrom<i64>>(self, column: usize) -> Result<T> {
        let number: i64 = match self {
            Self::Sqlite(row) => row.get(column)?,
            Self::Postgres(row) => row.try_get(column)?,
        };
        T::try_from(number).ok().with_context(|| format!("{number} in the journal is out of range"))
    }

    pub fn flag(self, column: usize) -> Result<bool> {
        Ok(self.int::<i64>(column)? != 0)
    }

    pub fn optional_text(self, column: usize) -> Result<Option<&'a str>> {
        Ok(match self {
            Self::Sqlite(row) => row.get_ref(column)?.as_str_or_null()?,
            Self::Postgres(row) => row.try_get(column)?,
        })
    }

    pub fn text(self, column: usize) -> Result<&'a str> {
        self.optional_text(column)?.context("the journal is damaged: a text is missing")
    }

    pub fn json<T: DeserializeOwned>(self, column: usize) -> Result<T> {
        Ok(serde_json::from_str(self.text(column)?)?)
    }

    pub fn optional_bytes(self, column: usize) -> Result<Option<&'a [u8]>> {
        Ok(match self {
            Self::Sqlite(row) => row.get_ref(column)?.as_blob_or_null()?,
            Self::Postgres(row) => row.try_get(column)?,
        })
    }

    pub fn bytes(self, column: usize) -> Result<&'a [u8]> {
        self.optional_bytes(column)?.context("the journal is damaged: a blob is missing")
    }
}
