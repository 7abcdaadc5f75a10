//! Finding each input's documents, so that a fault in any of them shows before anything runs.

use super::downloads::Downloads;
use super::remote::{self, RemoteFile, Remotes, as_url};
use super::sheet::SampleSheet;
use super::{Arrived, dataset, document};
use crate::{Home, results};
use anyhow::{Context, Result, bail};
use levada_inputs::{Match, Matches};
use levada_model::plan::{Input, Source};
use levada_model::{Content, Document, Key, Meta, Plan, StreamId};
use serde_json::Value;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

pub enum Listing {
    Documents(Vec<Document>),
    Files(Matches, Remotes),
    /// With the folders that are no part of an input.
    Cwl(Vec<(Key, Value)>, Vec<PathBuf>),
    Lines(PathBuf),
    RemoteLines(RemoteFile, Downloads),
    Rows {
        sheet: Box<SampleSheet>,
        count: u64,
        remotes: Remotes,
    },
}

pub struct FileItem {
    pub stream: StreamId,
    pub found: Match,
}

pub fn list(plan: &Plan, home: &Home, arrived: Option<&Arrived>) -> Result<Vec<Listing>> {
    let results = (!plan.leaves_results).then(|| results::folder(plan));
    let ours = Vec::from_iter(std::iter::once(home.root().to_owned()).chain(results));
    let list = |input: &Input| {
        let listing = list_one(plan, input, home, &ours);
        let mut listing = listing.with_context(|| format!("input `{}`", input.name))?;
        arrived.iter().try_for_each(|arrived| arrived.select(&mut listing))?;
        Ok(listing)
    };
    plan.inputs.iter().map(list).collect()
}

fn list_one(plan: &Plan, input: &Input, home: &Home, ours: &[PathBuf]) -> Result<Listing> {
    let in_s3 = match &input.source {
        Source::Lines { path } | Source::Rows { path, .. } => {
            let in_s3 = as_url(path).map(|url| remote::find_file(home.s3(), url)).transpose()?;
            let exists = in_s3.as_ref().map_or_else(|| path.exists(), Option::is_some);
            if input.optional && !exists {
                return Ok(Listing::Documents(Vec::new()));
            }
            let absent = || format!("{} does not exist", path.display());
            in_s3.map(|found| found.with_context(absent)).transpose()?
        }
        _ => None,
    };
    let downloads = Downloads::new(home, true);
    let (listing, nothing) = match &input.source {
        Source::Files { pattern, .. } if pattern.starts_with(levada_s3::SCHEME) => {
            let (found, remotes) = remote::find_matches(home.s3(), pattern)?;
            (Listing::Files(Matches::pack(found)?, remotes), format!("nothing matches `{pattern}`"))
        }
        Source::Files { dir, pattern } => {
            let place = if Path::new(pattern).is_absolute() {
                String::new()
            } else {
                format!(" in {}", dir.display())
            };
            (
                Listing::Files(levada_inputs::list(dir, pattern, ours)?, Remotes::default()),
                format!("nothing matches `{pattern}`{place}"),
            )
        }
        Source::Lines { path } => {
            let listing = match in_s3 {
                Some(file) => Listing::RemoteLines(file, downloads),
                None => Listing::Lines(path.clone()),
            };
            (listing, format!("{} has no lines", path.display()))
        }
        Source::Rows { path, sheet, files } => {
            let copy =
                in_s3.map(|file| downloads.borrow(&file).map(|loan| (file, loan))).transpose()?;
            let mut sheet = SampleSheet {
                path: path.clone(),
                sheet: sheet.clone(),
                columns: files.clone(),
                copy,
                checked: None,
            };
            let (count, remotes) = sheet.check(home.s3())?;
            let listing = Listing::Rows { sheet: Box::new(sheet), count, remotes };
            (listing, format!("{} has no rows", path.display()))
        }
        Source::Cwl(values) => {
            (Listing::Cwl(values.clone(), ours.into()), "it has no value".into())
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

    /// `None` where counting would take a while.
    pub fn known_count(&self) -> Option<u64> {
        let is_unread = matches!(self, Listing::Lines(_) | Listing::RemoteLines(..));
        if is_unread { None } else { self.count().ok() }
    }

    /// May stop counting at `enough`.
    pub fn count_up_to(&self, enough: u64) -> Result<u64> {
        match self {
            Listing::Documents(documents) => Ok(documents.len() as u64),
            Listing::Cwl(values, _) => Ok(values.len() as u64),
            Listing::Files(found, _) => Ok(found.len() as u64),
            Listing::RemoteLines(file, _) if enough == 1 => Ok(file.object.size.min(1)),
            Listing::RemoteLines(file, downloads) => {
                let loan = downloads.borrow(file)?;
                Listing::Lines(loan.path.clone()).count_up_to(enough)
            }
            Listing::Rows { count, .. } => Ok(*count),
            Listing::Lines(path) => {
                if !fs_err::metadata(path)?.is_file() {
                    bail!("{} is not a regular file; save the lines to one first", path.display());
                }
                let (mut count, is_document) = (0, levada_inputs::line_filter(path));
                levada_inputs::with_lines(&mut fs_err::File::open(path)?, |lines| {
                    count += lines.iter().filter(|line| is_document(line.bytes)).count() as u64;
                    if count < enough { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
                })?;
                Ok(count.min(enough))
            }
        }
    }
}
