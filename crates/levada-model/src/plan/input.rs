//! Where a workflow's documents come from.

use super::StreamId;
use crate::expr::Expr;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::collections::BTreeMap;
use std::path::PathBuf;

/// Always read at the top level. An inner workflow's own inputs are listed here too, and reach it
/// through an `all` binding of the step that calls it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Input {
    pub name: String,
    pub stream: StreamId,
    pub source: Source,
    pub optional: bool,
}

/// Paths are absolute.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Source {
    /// `dir` is where a relative pattern starts; wildcards in it mean nothing.
    Files {
        dir: PathBuf,
        pattern: String,
    },
    /// `files` has a stream for each column that names files.
    Rows {
        path: PathBuf,
        sheet: Sheet,
        files: Vec<(String, StreamId)>,
    },
    Lines {
        path: PathBuf,
    },
    /// Each value with its text as written, which is its key.
    Values(Vec<(String, Value)>),
    /// CWL values with their keys. Their files are named by `file:` locations.
    Cwl(Vec<(crate::Key, Value)>),
    /// A stream of the latest finished run of another workflow that has the same home.
    Dataset {
        workflow: String,
        stream: String,
        filter: Option<Expr>,
    },
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sheet {
    /// The columns that make the key; with none, the row number does.
    pub key: Vec<String>,
    pub types: BTreeMap<String, ColumnType>,
    /// Which worksheet of a workbook to read.
    pub worksheet: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ColumnType {
    Text,
    Int,
    Float,
    Boolean,
}
