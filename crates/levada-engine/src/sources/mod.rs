//! The workflow's inputs. Each is checked before anything runs, then read by a thread of its own,
//! one batch ahead of the core's demand.

mod dataset;
mod files;
mod listing;

pub use listing::{Listing, list};

use crate::driver::Message;
use anyhow::{Context, Result, bail};
use files::Hasher;
use levada_core::Item;
use levada_inputs::Row;
use levada_journal::{Journal, StampUpdate};
use levada_model::plan::{Sheet, Source};
use levada_model::{
    Content, Document, InputId, Key, Meta, Place, Plan, SourceFile, Stamp, StreamId,
};
use listing::{FileColumns, FileItem};
use std::ops::ControlFlow;
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};

const BATCH_ITEMS: usize = 1024;

pub struct Reading {
    pub items: Vec<Item>,
    pub stamps: Option<StampUpdate>,
    pub last: bool,
}

/// Dropping it ends the threads.
pub struct Sources {
    demands: Vec<Sender<()>>,
}

impl Sources {
    pub fn start(
        plan: &Plan,
        listings: Vec<Listing>,
        past: Option<&Journal>,
        threads: u32,
        outbox: &Sender<Message>,
    ) -> Result<Self> {
        let mut demands = Vec::new();
        for (input, listing) in plan.input_ids().zip(listings) {
            let (demand, demanded) = channel();
            demands.push(demand);
            let scope = match &plan[input].source {
                Source::Files { pattern, .. } => pattern.clone(),
                _ => format!("{}/{}", plan.name, plan[input].name),
            };
            let known = past.map(|journal| journal.stamps(&scope)).transpose()?.unwrap_or_default();
            let hasher = Hasher::new(scope, known, threads as usize);
            let mut feed =
                Feed { input, demanded, outbox: outbox.clone(), hasher, items: Vec::new() };
            let (stream, name) = (plan[input].stream, plan[input].name.clone());
            std::thread::Builder::new().name("input".into()).spawn(move || {
                let read = feed.read(listing, stream).with_context(|| format!("input `{name}`"));
                let last = read.map(|()| feed.take(true));
                let _ = feed.send(last);
            })?;
        }
        Ok(Self { demands })
    }

    pub fn ask(&self, input: InputId) {
        let _ = self.demands[input.index()].send(());
    }
}

struct Feed {
    input: InputId,
    demanded: Receiver<()>,
    outbox: Sender<Message>,
    hasher: Hasher,
    items: Vec<Item>,
}

impl Feed {
    fn read(&mut self, listing: Listing, stream: StreamId) -> Result<()> {
        match listing {
            Listing::Documents(documents) => {
                documents.into_iter().try_for_each(|d| self.push(Item::Document(d)))
            }
            Listing::Files(found) => {
                self.read_files(found.into_iter().map(|found| FileItem { stream, found }))
            }
            Listing::Lines(path) => self.read_lines(&path, stream),
            Listing::Rows { path, sheet, columns, .. } => {
                self.read_rows(&path, &sheet, &columns, stream)
            }
        }
    }

    fn read_files(&mut self, mut files: impl Iterator<Item = FileItem>) -> Result<()> {
        let mut waiting = Vec::new();
        loop {
            waiting.extend(files.by_ref().take(BATCH_ITEMS - waiting.len()));
            if waiting.is_empty() {
                return Ok(());
            }
            self.flush()?;
            let contents = self.hasher.hash_some(&waiting)?;
            for (FileItem { stream, found }, content) in
                waiting.drain(..contents.len()).zip(contents)
            {
                let document = document(stream, found.key, found.meta, &found.extension, content);
                self.items.push(Item::Document(document));
            }
        }
    }

    fn read_lines(&mut self, path: &Path, stream: StreamId) -> Result<()> {
        let mut file = fs_err::File::open(path)?;
        let source =
            Arc::new(SourceFile { path: path.to_owned(), stamp: Stamp::from(&file.metadata()?) });
        let mut pushed = Ok(());
        levada_inputs::for_each_line(&mut file, |number, offset, line| {
            let content = Content::at(line, Place::Source { file: source.clone(), offset });
            pushed = self.push(Item::Document(document(
                stream,
                Key::number(number),
                Meta::default(),
                ".txt",
                content,
            )));
            if pushed.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        })?;
        if Stamp::from(&file.metadata()?) != source.stamp {
            bail!("{} changed while it was read; run again once it is complete", path.display());
        }
        pushed
    }

    fn read_rows(
        &mut self,
        path: &Path,
        sheet: &Sheet,
        columns: &FileColumns,
        stream: StreamId,
    ) -> Result<()> {
        let mut files = Vec::new();
        for row in columns.rows(path, sheet)? {
            let row = row?;
            for (stream, found) in columns.files_of(path, &row)? {
                match found {
                    Some(found) => files.push(FileItem { stream, found }),
                    None => self.push(Item::Skip {
                        stream,
                        key: row.key.clone(),
                        meta: row.meta.clone(),
                    })?,
                }
            }
            let Row { key, meta, json, .. } = row;
            self.push(Item::Document(document(
                stream,
                key,
                meta,
                ".json",
                Content::inline(&json),
            )))?;
            if files.len() >= BATCH_ITEMS {
                self.read_files(files.drain(..))?;
            }
        }
        self.read_files(files.into_iter())
    }

    fn push(&mut self, item: Item) -> Result<()> {
        if self.items.len() >= BATCH_ITEMS {
            self.flush()?;
        }
        self.items.push(item);
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        if self.items.is_empty() {
            return Ok(());
        }
        let reading = self.take(false);
        self.send(Ok(reading))
    }

    fn take(&mut self, last: bool) -> Reading {
        let next = Vec::with_capacity(if last { 0 } else { self.items.len() });
        Reading {
            items: std::mem::replace(&mut self.items, next),
            stamps: self.hasher.news(last),
            last,
        }
    }

    fn send(&self, reading: Result<Reading>) -> Result<()> {
        self.demanded.recv()?;
        self.outbox.send(Message::Read(self.input, reading)).ok().context("the run is over")
    }
}

fn document(stream: StreamId, key: Key, meta: Meta, extension: &str, content: Content) -> Document {
    Document { key, meta, extension: extension.into(), content, is_value: false, stream, round: 0 }
}
