//! `levada ls` and `levada cat`.

use super::View;
use super::activations::fate_name;
use super::in_key_order::InKeyOrder;
use crate::args::{HomeArg, ReportArgs, Target};
use crate::exit::invalid;
use crate::names::Nearest;
use crate::output::{self, JsonList, Stdout};
use crate::text;
use anyhow::{Result, bail};
use levada_cwl::value::{self, Files, ReadOnly};
use levada_inspect::lineage::{Found, Gather};
use levada_model::plan::Producer;
use levada_model::{CompactString, Content, Digest, Document, Key, Meta, StreamId};
use levada_store::Store;
use serde::{Deserialize, Serialize};
use std::io::Write;
use std::ops::ControlFlow;
use unicode_width::UnicodeWidthStr;

/// Keys longer than this do not widen the column for all others.
const KEY_COLUMNS: usize = 48;

#[derive(Serialize, Deserialize)]
struct Facts {
    extension: CompactString,
    size: u64,
    digest: Digest,
    directory: bool,
    meta: Meta,
}

#[derive(Serialize)]
struct Listed<'a> {
    stream: &'a str,
    key: &'a Key,
    round: u32,
    extension: &'a str,
    size: u64,
    digest: Option<String>,
    directory: bool,
    meta: &'a Meta,
}

pub fn ls(args: &ReportArgs, home: &HomeArg) -> Result<()> {
    let target = &args.target;
    let view = View::open(home, &target.run)?;
    let streams = view.named(&target.step)?.streams;
    let prefix = Key::new(target.key.as_deref().unwrap_or_default());
    let mut listings = Vec::new();
    for &stream in &streams {
        let mut listing = InKeyOrder::new();
        let selection = Gather { stream, round: target.round, under: prefix.clone() };
        view.lineage().each_selected(&selection, |document| {
            let Document { key, round, meta, extension, content, .. } = document;
            let (size, digest, directory) = (content.size, content.digest, content.is_directory());
            listing.push(key, round, &Facts { extension, size, digest, directory, meta })
        })?;
        listings.push((&view.plan()[stream].name, listing));
    }
    if listings.iter().all(|(_, listing)| listing.keys().next().is_none()) {
        match streams.first() {
            Some(&stream) if !prefix.is_empty() => {
                return Err(no_document(&view, stream, &prefix, target.round)?);
            }
            _ => {
                let empty =
                    || format!("`{}` has no documents in run {}", target.step, view.run.id.0);
                output::tell(&(view.left_out(&target.step)?.unwrap_or_else(empty) + "\n"));
            }
        }
    }
    output::with_stdout(|stdout| {
        if args.format.json {
            write_json(stdout, &view, listings)
        } else {
            write_lines(stdout, &view, listings, &target.step)
        }
    })
}

fn write_json(
    stdout: &mut Stdout,
    view: &View,
    listings: Vec<(&String, InKeyOrder<Facts>)>,
) -> Result<()> {
    let mut list = JsonList::default();
    for (stream, listing) in listings {
        listing.for_each(
            |ref key, round, Facts { ref extension, size, digest, directory, ref meta }| {
                let digest = view.digest(digest);
                list.push(
                    stdout,
                    &Listed { stream, key, round, extension, size, digest, directory, meta },
                )
            },
        )?;
    }
    list.end(stdout)
}

fn write_lines(
    stdout: &mut Stdout,
    view: &View,
    listings: Vec<(&String, InKeyOrder<Facts>)>,
    asked_for: &str,
) -> Result<()> {
    let stream_columns = listings.iter().map(|(stream, _)| stream.width()).max().unwrap_or(0);
    let keys = listings.iter().flat_map(|(_, listing)| listing.keys());
    let key_columns = keys.map(|key| text::key(key).width()).max().unwrap_or(0).min(KEY_COLUMNS);
    for (stream, listing) in listings {
        listing.for_each(|key, _, facts| {
            if stream != asked_for {
                write!(stdout, "{stream:stream_columns$}  ")?;
            }
            let (key, size) = (text::pad(&text::key(&key), key_columns), text::size(facts.size));
            write!(stdout, "{key}  {size:>10}")?;
            // An imported run has no digests, and its meta is of tasks and not of their files.
            if view.summary.import.is_some() {
                return Ok(writeln!(stdout)?);
            }
            write!(stdout, "  {:.12}", facts.digest)?;
            let kind = text::line(&facts.extension) + if facts.directory { "/" } else { "" };
            if !kind.is_empty() {
                write!(stdout, "  {kind}")?;
            }
            if !facts.meta.is_empty() {
                write!(stdout, "  {}", text::line(&serde_json::to_string(&facts.meta)?))?;
            }
            Ok(writeln!(stdout)?)
        })?;
    }
    Ok(())
}

/// A small document's bytes take less memory than the way to them.
#[derive(Serialize, Deserialize)]
enum Held {
    Bytes(Vec<u8>),
    Stored(Content),
}

const HELD_BYTES: u64 = 64;

pub fn cat(target: &Target, home: &HomeArg) -> Result<()> {
    let view = View::open(home, &target.run)?;
    view.refuse_import("bytes; `levada ls` has its files' names and sizes")?;
    let streams = view.named(&target.step)?.streams;
    let &[stream] = streams.as_slice() else {
        let names = streams.iter().map(|&stream| &view.plan()[stream].name);
        let names = text::some_of(names, streams.len() as u64);
        return Err(invalid(format!("`{}` has several streams; choose from {names}", target.step)));
    };
    if target.key.is_none()
        && let Some(left_out) = view.left_out(&target.step)?
    {
        output::tell(&(left_out + "\n"));
        return Ok(());
    }
    let store = view.home.store();
    let mut reader = store.reader();
    let has_values = value::streams(view.plan())?.contains(&stream);
    let printable = |mut document: Document| {
        if has_values && document.content.is_directory() && store.has(&document.content) {
            let shelf = &mut ReadOnly(|it: &Content| store.reader().read(it).map(Vec::from));
            let file = Files::new(shelf).only_file(&document.content)?;
            document.content = file.unwrap_or(document.content);
        }
        refuse_unprintable(&view, &store, &document).map(|()| document)
    };
    if let Some(key) = target.key.as_deref().map(Key::new) {
        let Some(found) = view.lineage().with_key(stream, &key, target.round)? else {
            return Err(no_document(&view, stream, &key, target.round)?);
        };
        let content = printable(Document::clone(&found.document))?.content;
        return output::with_stdout(|stdout| reader.copy_to(&content, stdout));
    }
    let mut documents = InKeyOrder::new();
    let selection = Gather { stream, round: target.round, under: Key::default() };
    view.lineage().each_selected(&selection, |document| {
        let document = printable(document)?;
        let held = match document.content.size {
            ..=HELD_BYTES => Held::Bytes(reader.read(&document.content)?.to_vec()),
            _ => Held::Stored(document.content),
        };
        documents.push(document.key, document.round, &held)
    })?;
    // The stream of a step that fires once is one document.
    let single = documents.keys().all(Key::is_empty);
    output::with_stdout(|stdout| {
        documents.for_each(|_, _, held| {
            let mut ending = LastByte { inner: stdout, last: None };
            match held {
                Held::Bytes(bytes) => ending.write_all(&bytes)?,
                Held::Stored(content) => reader.copy_to(&content, &mut ending)?,
            }
            if !single && ending.last != Some(b'\n') {
                ending.write_all(b"\n")?;
            }
            Ok(())
        })
    })
}

struct LastByte<'a> {
    inner: &'a mut Stdout,
    last: Option<u8>,
}

impl Write for LastByte<'_> {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        let written = self.inner.write(bytes)?;
        self.last = bytes[..written].last().copied().or(self.last);
        Ok(written)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        self.inner.flush()
    }
}

fn refuse_unprintable(view: &View, store: &Store, document: &Document) -> Result<()> {
    if !store.has(&document.content)
        && let Some((step, dropped)) = view.dropped(document)?
    {
        let run = view.pointer.run_keeping_all(view.plan(), Some(step));
        bail!("{dropped}; to make it again and store it:\n  {run}");
    }
    if !document.content.is_directory() {
        return Ok(());
    }
    let name = text::keyed(&view.plan()[document.stream].name, &document.key);
    Err(invalid(format!(
        "{name} is a directory; name its stream under `outputs:` to get its files"
    )))
}

/// The error for a key that has no document: its activation's fate, or a key that is like it.
pub(super) fn no_document(
    view: &View,
    stream: StreamId,
    key: &Key,
    round: Option<u32>,
) -> Result<anyhow::Error> {
    let name = &view.plan()[stream].name;
    if let Producer::Step { step, .. } = view.plan()[stream].producer
        && let Some(entry) = view.lineage().entry(step, key, round)?
    {
        let (title, fate) = (text::keyed(name, key), fate_name(&entry.fate));
        let why = view.pointer.command("why", &view.plan()[step].name, key);
        return Ok(invalid(format!("{title} has no document of its own ({fate}); see `{why}`")));
    }
    let mut nearest = Nearest::to(key.as_str());
    let pages = view.lineage().outlines_near(view.lineage().series_of(stream), key)?;
    let consider = |found: Found| {
        if round.is_none_or(|round| round == found.document.round) {
            nearest.consider(found.document.key.as_str());
        }
        ControlFlow::Continue(())
    };
    view.lineage().scan(stream, pages, |_| true, consider)?;
    Ok(view.unknown_key(name, key, round, &nearest))
}
