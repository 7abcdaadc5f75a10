//! Reading one input in batches.
//!
//! After a run was cut short deep into a long input, the next one begins there and goes round to the
//! start afterwards, so that new work need not wait until all the old has been looked up.

use super::downloads::Downloads;
use super::files::Hasher;
use super::listing::{FileItem, Listing};
use super::sheet::SampleSheet;
use super::{Reading, document};
use crate::driver::Message;
use crate::inbox::Outbox;
use anyhow::{Context, Result, bail, ensure};
use levada_core::Item;
use levada_inputs::{Line, Matches, Row};
use levada_journal::Bookmark;
use levada_model::{Content, Digest, InputId, Key, Meta, Place, SourceFile, Stamp, StreamId};
use std::collections::BTreeSet;
use std::io::{Read, Seek, SeekFrom};
use std::ops::ControlFlow;
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::Receiver;

const BATCH_ITEMS: usize = 1024;
/// Fewer documents than this are looked up in a moment.
const WORTH_A_BOOKMARK: usize = 20_000;

pub struct Feed {
    pub input: InputId,
    pub name: String,
    /// If there is one, other keys are passed over.
    pub sample: Option<BTreeSet<Key>>,
    pub demanded: Receiver<()>,
    pub outbox: Outbox,
    pub hasher: Hasher,
    pub downloads: Downloads,
    pub items: Vec<Item>,
    /// Where `items` start; at first, where to begin.
    pub bookmark: Option<Bookmark>,
}

impl Feed {
    pub fn run(mut self, listing: Listing, stream: StreamId) {
        let read = self.read(listing, stream).with_context(|| format!("input `{}`", self.name));
        let last = read.map(|()| self.take(true));
        let _ = self.send(last);
    }

    fn read(&mut self, listing: Listing, stream: StreamId) -> Result<()> {
        match listing {
            Listing::Documents(documents) => {
                documents.into_iter().try_for_each(|d| self.push(Item::Document(d)))
            }
            Listing::Files(found, remotes) => {
                self.hasher.remotes = remotes;
                self.read_matches(&found, stream)
            }
            Listing::Cwl(values, ours) => self.read_cwl(values, &ours, stream),
            Listing::Lines(path) => self.read_lines(&path, stream),
            Listing::RemoteLines(file, _) if self.downloads.look_only => {
                self.read_lines(&self.downloads.borrow(&file)?.path, stream)
            }
            Listing::RemoteLines(file, _) => self.read_lines(&self.downloads.fetch(&file)?, stream),
            Listing::Rows { sheet, remotes, .. } => {
                self.hasher.remotes = remotes;
                sheet.keep_copy(&self.downloads)?;
                self.read_rows(&sheet, stream)
            }
        }
    }

    fn read_matches(&mut self, found: &Matches, stream: StreamId) -> Result<()> {
        let count = found.len();
        let first =
            if let Some(Bookmark::File(first)) = self.bookmark { first % count.max(1) } else { 0 };
        for done in (0..count).step_by(BATCH_ITEMS) {
            self.flush()?;
            let position = (first + done) % count;
            self.bookmark = (position >= WORTH_A_BOOKMARK).then_some(Bookmark::File(position));
            let file = |at| Ok(FileItem { stream, found: found.get((first + at) % count)? });
            let files = (done..count).take(BATCH_ITEMS).map(file).collect::<Result<Vec<_>>>()?;
            self.read_files(files.into_iter())?;
        }
        Ok(())
    }

    fn read_files(&mut self, mut files: impl Iterator<Item = FileItem>) -> Result<()> {
        let mut waiting = Vec::new();
        loop {
            let wanted = files.by_ref().filter(|file| takes(&self.sample, &file.found.key));
            waiting.extend(wanted.take(BATCH_ITEMS - waiting.len()));
            if waiting.is_empty() {
                return Ok(());
            }
            self.flush()?;
            let contents = self.hasher.hash_some(&waiting, &self.downloads)?;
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
        let mut head = u64::MAX;
        if let Some(Bookmark::Line { number, offset, stamp }) = self.bookmark.take()
            && stamp == source.stamp
        {
            // From the line break before, so that this line is not taken for the start of a file.
            file.seek(SeekFrom::Start(offset - 1))?;
            self.read_stretch(&mut file, &source, (number - 2, offset - 1), stream)?;
            file.rewind()?;
            head = offset;
        }
        self.read_stretch(&mut (&mut file).take(head), &source, (0, 0), stream)?;
        if Stamp::from(&file.metadata()?) != source.stamp {
            bail!("{} changed while it was read; run again once it is complete", path.display());
        }
        Ok(())
    }

    /// `before` has the lines and the bytes that precede the stretch.
    fn read_stretch(
        &mut self,
        stretch: &mut impl Read,
        file: &Arc<SourceFile>,
        before: (u64, u64),
        stream: StreamId,
    ) -> Result<()> {
        let (mut flushed, is_document) = (Ok(()), levada_inputs::line_filter(&file.path));
        levada_inputs::with_lines(stretch, |mut lines| {
            let is_earlier_line_end = |line: &Line| line.number == 1 && before.1 > 0;
            lines.retain(|line| !is_earlier_line_end(line) && is_document(line.bytes));
            flushed = self.add_lines(&lines, file, before, stream);
            if flushed.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        })?;
        flushed
    }

    fn add_lines(
        &mut self,
        lines: &[Line],
        file: &Arc<SourceFile>,
        before: (u64, u64),
        stream: StreamId,
    ) -> Result<()> {
        let digests = Digest::of_each(&Vec::from_iter(lines.iter().map(|line| line.bytes)));
        for (line, digest) in lines.iter().zip(digests) {
            let (number, offset) = (before.0 + line.number, before.1 + line.offset);
            if self.items.len() >= BATCH_ITEMS {
                self.flush()?;
                let bookmark = Bookmark::Line { number, offset, stamp: file.stamp };
                self.bookmark = (number >= WORTH_A_BOOKMARK as u64).then_some(bookmark);
            }
            let place = Place::Source { file: file.clone(), offset };
            let content =
                Content { digest, size: line.bytes.len() as u64, executable: false, place };
            let document = document(stream, Key::number(number), Meta::default(), ".txt", content);
            self.items.push(Item::Document(document));
        }
        Ok(())
    }

    fn read_rows(&mut self, sheet: &SampleSheet, stream: StreamId) -> Result<()> {
        let mut files = Vec::new();
        sheet.each_row(|row| {
            for (stream, found) in sheet.files_of(&row, &self.hasher.remotes)? {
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
            Ok(())
        })?;
        self.read_files(files.into_iter())
    }

    pub(super) fn push(&mut self, item: Item) -> Result<()> {
        if self.items.len() >= BATCH_ITEMS {
            self.flush()?;
        }
        self.items.push(item);
        Ok(())
    }

    pub(super) fn flush(&mut self) -> Result<()> {
        if self.items.is_empty() {
            return Ok(());
        }
        let reading = self.take(false);
        self.send(Ok(reading))
    }

    fn take(&mut self, last: bool) -> Reading {
        if self.sample.is_some() {
            self.items.retain(|item| match item {
                Item::Document(document) => takes(&self.sample, &document.key),
                Item::Skip { key, .. } => takes(&self.sample, key),
            });
        }
        let next = Vec::with_capacity(if last { 0 } else { self.items.len() });
        Reading {
            bookmark: (self.name.clone(), self.bookmark),
            items: std::mem::replace(&mut self.items, next),
            // A sample has not met every file that is still there.
            stamps: self.hasher.news(last && self.sample.is_none()),
            last,
        }
    }

    fn send(&self, reading: Result<Reading>) -> Result<()> {
        self.demanded.recv()?;
        ensure!(self.outbox.send(Message::Read(self.input, reading)), "the run is over");
        Ok(())
    }
}

fn takes(sample: &Option<BTreeSet<Key>>, key: &Key) -> bool {
    sample.as_ref().is_none_or(|keys| keys.contains(key))
}
