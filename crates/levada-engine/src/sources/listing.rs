//! Finding each input's documents, so that a fault in any of them shows before anything runs.

use super::{dataset, document};
use crate::{Home, results};
use anyhow::{Context, Result, bail};
use levada_inputs::{Match, Row, Rows};
use levada_model::plan::{Input, Sheet, Source};
use levada_model::{Content, Document, Key, Meta, Plan, StreamId, split_extension, value_text};
use serde_json::Value;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

pub enum Listing {
    Documents(Vec<Document>),
    Files(Vec<Match>),
    Lines(PathBuf),
    Rows { path: PathBuf, sheet: Sheet, columns: FileColumns, count: u64 },
}

pub struct FileItem {
    pub stream: StreamId,
    pub found: Match,
}

pub fn list(plan: &Plan, home: &Home) -> Result<Vec<Listing>> {
    let ours = [home.root().to_owned(), results::folder(plan)];
    let list = |input: &Input| {
        list_one(plan, input, home, &ours).with_context(|| format!("input `{}`", input.name))
    };
    plan.inputs.iter().map(list).collect()
}

fn list_one(plan: &Plan, input: &Input, home: &Home, ours: &[PathBuf]) -> Result<Listing> {
    let (listing, nothing) = match &input.source {
        Source::Lines { path } | Source::Rows { path, .. } if input.optional && !path.exists() => {
            return Ok(Listing::Documents(Vec::new()));
        }
        Source::Files { dir, pattern } => {
            let place = if Path::new(pattern).is_absolute() {
                String::new()
            } else {
                format!(" in {}", dir.display())
            };
            (
                Listing::Files(levada_inputs::find(dir, pattern, ours)?),
                format!("nothing matches `{pattern}`{place}"),
            )
        }
        Source::Lines { path } => {
            (Listing::Lines(path.clone()), format!("{} has no lines", path.display()))
        }
        Source::Rows { path, sheet, files } => {
            let columns = FileColumns(files.clone());
            let check = |count, row: Result<Row>| columns.files_of(path, &row?).map(|_| count + 1);
            let count = columns.rows(path, sheet)?.try_fold(0, check)?;
            let listing =
                Listing::Rows { path: path.clone(), sheet: sheet.clone(), columns, count };
            (listing, format!("{} has no rows", path.display()))
        }
        Source::Values(values) => {
            let documents =
                values.iter().map(|(text, value)| value_document(input.stream, text, value));
            (Listing::Documents(documents.collect()), "`values` is empty".into())
        }
        Source::Dataset { workflow, stream, filter } => {
            let documents =
                dataset::documents(home, workflow, stream, filter.as_ref(), input, &plan.params)?;
            (Listing::Documents(documents), format!("no document of `{workflow}/{stream}` matches"))
        }
    };
    if !input.optional && listing.count_up_to(1)? == 0 {
        bail!("{nothing}\nif the input may be empty, give it `optional: true`");
    }
    Ok(listing)
}

fn value_document(stream: StreamId, text: &str, value: &Value) -> Document {
    // A number is passed on as it was written, where JSON can say it so.
    let as_written = serde_json::from_str::<Value>(text).is_ok_and(|parsed| parsed == *value);
    let (bytes, extension) = match value {
        Value::String(string) => (string.clone(), ".txt"),
        _ if as_written => (text.to_owned(), ".json"),
        _ => (value.to_string(), ".json"),
    };
    let content = Content::inline(bytes.as_bytes());
    Document {
        is_value: true,
        ..document(stream, Key::new(text), Meta::default(), extension, content)
    }
}

impl Listing {
    pub fn count(&self) -> Result<u64> {
        self.count_up_to(u64::MAX)
    }

    /// May stop counting at `enough`.
    fn count_up_to(&self, enough: u64) -> Result<u64> {
        match self {
            Listing::Documents(documents) => Ok(documents.len() as u64),
            Listing::Files(found) => Ok(found.len() as u64),
            Listing::Rows { count, .. } => Ok(*count),
            Listing::Lines(path) => {
                if !fs_err::metadata(path)?.is_file() {
                    bail!("{} is not a regular file; save the lines to one first", path.display());
                }
                let (mut count, is_document) = (0, levada_inputs::line_filter(path));
                levada_inputs::for_each_line(&mut fs_err::File::open(path)?, |_, _, line| {
                    count += u64::from(is_document(line));
                    if count < enough { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
                })?;
                Ok(count)
            }
        }
    }
}

/// The columns of a sheet that name files, each with its stream.
pub struct FileColumns(Vec<(String, StreamId)>);

impl FileColumns {
    pub fn rows(&self, path: &Path, sheet: &Sheet) -> Result<Rows> {
        let names: Vec<_> = self.0.iter().map(|(name, _)| name.clone()).collect();
        levada_inputs::read_rows(path, sheet, &names)
    }

    /// For each column, the file that a row names; `None` for an empty cell.
    pub fn files_of(&self, sheet: &Path, row: &Row) -> Result<Vec<(StreamId, Option<Match>)>> {
        let find = |(column, stream): &(String, StreamId)| {
            let cell = row.meta.get(column).map(value_text).unwrap_or_default();
            if cell.is_empty() {
                return Ok((*stream, None));
            }
            let path = sheet.parent().unwrap_or(sheet).join(&*cell);
            let place = || format!("{}, line {}, column `{column}`", sheet.display(), row.line);
            let is_directory = fs_err::metadata(&path).with_context(place)?.is_dir();
            let extension = if is_directory { "" } else { split_extension(&cell).1 }.into();
            Ok((
                *stream,
                Some(Match {
                    key: row.key.clone(),
                    meta: row.meta.clone(),
                    extension,
                    path,
                    is_directory,
                }),
            ))
        };
        self.0.iter().map(find).collect()
    }
}
