//! A crate's inputs and outputs. The table `parts` lists them for the metadata.

use super::code::is_modified;
use super::parameters::output_object;
use super::secrets::Secrets;
use super::{Package, Sources};
use crate::export::Subject;
use crate::export::graph::Graph;
use anyhow::Result;
use levada_cwl::value::{Files, ReadOnly};
use levada_journal::Progress;
use levada_model::plan::{Deliverable, Input, Source, TableFormat};
use levada_model::record::{DocumentId, RunStatus};
use levada_model::{Content, Document, Key, Place, Stamp, StreamId};
use levada_store::{Reader, Store};
use rusqlite::params;
use std::path::Path;

const SCHEMA: &str = "
    CREATE TABLE parts (
        path, -- NULL if only the document's description is in the crate; a folder's ends in `/`
        parameter, is_output, size, document, remark
    );
    CREATE UNIQUE INDEX by_path ON parts (path);
    CREATE INDEX by_document ON parts (document);
    CREATE TABLE table_rows (key, document)";

pub const MODIFIED: &str = "Modified after the run began.";

/// The input or output of the workflow that a part belongs to.
#[derive(Clone, Copy)]
struct Slot<'a> {
    name: &'a str,
    is_output: bool,
}

impl Slot<'_> {
    fn folder(self) -> String {
        format!("{}/{}", if self.is_output { "outputs" } else { "inputs" }, self.name)
    }
}

struct Filler<'a> {
    subject: Subject<'a>,
    graph: &'a Graph,
    sources: &'a Sources<'a>,
    reader: Option<Reader<'a>>,
    package: &'a mut Package,
    notes: &'a mut Vec<String>,
    lacking: u64,
    secrets: Secrets,
}

pub fn add(
    subject: Subject,
    graph: &Graph,
    sources: &Sources,
    package: &mut Package,
    notes: &mut Vec<String>,
) -> Result<()> {
    graph.db.execute_batch(SCHEMA)?;
    graph.db.create_collation("keys", |a, b| Key::new(a).cmp(&Key::new(b)))?;
    let reader = sources.store.map(Store::reader);
    let secrets = Secrets::of(&subject.run.plan);
    let mut filler =
        Filler { subject, graph, sources, reader, package, notes, lacking: 0, secrets };
    subject.run.plan.inputs.iter().try_for_each(|input| filler.add_input(input))?;
    subject.run.plan.outputs.iter().try_for_each(|output| filler.add_output(output))?;
    if let Some((stream, names)) = output_object(&subject.run.plan) {
        filler.add_output_object(stream, &names)?;
    }
    let lacking = filler.lacking;
    let or_secret = if filler.secrets.are_none() { "" } else { ", or that hold a secret," };
    let note =
        format!("documents that have changed or are gone{or_secret} are only described: {lacking}");
    notes.extend((lacking > 0).then_some(note));
    Ok(())
}

impl Filler<'_> {
    fn add_input(&mut self, input: &Input) -> Result<()> {
        let slot = Slot { name: &input.name, is_output: false };
        match &input.source {
            Source::Values(_) => Ok(()),
            Source::Files { .. } | Source::Dataset { .. } => self.add_stream(slot, input.stream),
            Source::Cwl(_) => self.add_stream_as(slot, input.stream, |store, value| {
                let shelf = &mut ReadOnly(|it: &Content| store.reader().read(it).map(Vec::from));
                Files::new(shelf).only_files(value)
            }),
            Source::Lines { path } => self.add_listing(slot, path),
            Source::Rows { path, files, .. } => {
                self.add_listing(slot, path)?;
                files.iter().try_for_each(|(_, stream)| self.add_stream(slot, *stream))
            }
        }
    }

    fn add_output(&mut self, output: &Deliverable) -> Result<()> {
        let slot = Slot { name: &output.name, is_output: true };
        match (output.table, self.sources.store) {
            (Some(format), Some(store)) => self.add_table(slot, output.stream, format, store),
            _ => self.add_stream(slot, output.stream),
        }
    }

    /// Each of its fields as `levada run` would write it to `results/`.
    fn add_output_object(&mut self, stream: StreamId, names: &[String]) -> Result<()> {
        each_last(self.subject, self.graph, stream, |Document { content, .. }, number| {
            let mut slots = names.iter().map(|name| Slot { name, is_output: true });
            let Some(store) = self.sources.store.filter(|_| self.has(&content)) else {
                self.lacking += u64::from(self.reader.is_some());
                return slots
                    .try_for_each(|it| self.list(it, None, content.size, Some(number), None));
            };
            let shelf = &mut ReadOnly(|it: &Content| store.reader().read(it).map(Vec::from));
            let mut files = Files::new(shelf);
            let mut object = files.unpack(&content)?;
            slots.try_for_each(|slot| {
                let made = files.as_result(object[slot.name].take())?;
                let name = Key::new(slot.name).to_path("", &made.extension);
                self.add_content(slot, format!("outputs/{name}"), &made.content, None)
            })
        })
    }

    /// A sheet or a file of lines goes in whole, and not as a file for each of its documents.
    fn add_listing(&mut self, slot: Slot, then: &Path) -> Result<()> {
        let within = then.strip_prefix(self.subject.run.plan.dir()).unwrap_or(then);
        let source = self.sources.workflow.with_file_name("").join(within);
        let name = then.file_name().unwrap_or_default().display();
        match std::fs::metadata(&source).ok().filter(|found| found.is_file()) {
            _ if self.reader.is_none() => {}
            None => self.notes.push(format!("{name} is not here, and is left out")),
            Some(_) if self.secrets.are_in_file(&source)? => {
                self.notes.push(format!("{name} holds the value of a secret, and is left out"));
            }
            Some(found) => {
                let path = self.free_path(format!("{}/{name}", slot.folder()))?;
                self.package.add(&path, false, |out| {
                    Ok(std::io::copy(&mut fs_err::File::open(&source)?, out).map(drop)?)
                })?;
                let remark = is_modified(self.subject, &found).then_some(MODIFIED);
                self.notes
                    .extend(remark.map(|_| format!("{name} was modified after the run began")));
                self.list(slot, Some(&path), found.len(), None, remark)?;
            }
        }
        Ok(())
    }

    fn add_stream(&mut self, slot: Slot, stream: StreamId) -> Result<()> {
        self.add_stream_as(slot, stream, |_, _| Ok(None))
    }

    /// `convert` may give what goes in the place of a document's own bytes.
    fn add_stream_as(
        &mut self,
        slot: Slot,
        stream: StreamId,
        convert: fn(&Store, &Content) -> Result<Option<Content>>,
    ) -> Result<()> {
        let name = if slot.is_output { slot.name } else { &self.subject.run.plan[stream].name };
        let place = Deliverable { name: Slot { name, ..slot }.folder(), stream, table: None };
        each_last(
            self.subject,
            self.graph,
            stream,
            |Document { key, extension, content, .. }, number| {
                let Some(store) = self.sources.store.filter(|_| self.has(&content)) else {
                    self.lacking += u64::from(self.reader.is_some());
                    return self.list(slot, None, content.size, Some(number), None);
                };
                let path = place.path_of(&key, &extension);
                let content = convert(store, &content)?.unwrap_or(content);
                self.add_content(slot, path, &content, Some(number))
            },
        )
    }

    fn add_content(
        &mut self,
        slot: Slot,
        wish: String,
        content: &Content,
        document: Option<i64>,
    ) -> Result<()> {
        let path = self.free_path(wish)?;
        self.copy(&path, content)?;
        let path = path + if content.is_directory() { "/" } else { "" };
        self.list(slot, Some(&path), content.size, document, None)
    }

    /// As a run writes it to `results/`.
    fn add_table(
        &mut self,
        slot: Slot,
        stream: StreamId,
        format: TableFormat,
        store: &Store,
    ) -> Result<()> {
        let (graph, mut has_all) = (self.graph, true);
        graph.execute("DELETE FROM table_rows", [])?;
        each_last(self.subject, graph, stream, |document, _| {
            has_all &= self.has(&document.content);
            let row = (document.key.as_str(), postcard::to_stdvec(&document)?);
            graph.execute("INSERT INTO table_rows VALUES (?, ?)", row).map(drop)
        })?;
        if !has_all {
            return self.add_stream(slot, stream);
        }
        let documents = |each: &mut dyn FnMut(&Document) -> Result<()>| {
            graph.each("SELECT document FROM table_rows ORDER BY key COLLATE keys", [], |row| {
                each(&postcard::from_bytes(row.get_ref(0)?.as_blob()?)?)
            })
        };
        let mut table = tempfile::NamedTempFile::new()?;
        if let Err(error) = levada_engine::write_table(format, documents, store, table.path()) {
            self.notes.push(format!("{} is a file for each document: {error:#}", slot.name));
            return self.add_stream(slot, stream);
        }
        let (path, size) = (self.free_path(slot.folder())?, table.as_file().metadata()?.len());
        self.package.add(&path, false, |out| Ok(std::io::copy(&mut table, out).map(drop)?))?;
        let Progress { status, tallies, .. } = &self.subject.summary.progress;
        let is_partial = *status != RunStatus::Done || tallies.iter().any(|it| !it.complete);
        let remark = is_partial.then_some("The run did not finish, so rows may be missing.");
        self.list(slot, Some(&path), size, None, remark)
    }

    /// Whether its bytes can go into the crate.
    fn has(&mut self, content: &Content) -> bool {
        let (Some(store), Some(reader)) = (self.sources.store, &mut self.reader) else {
            return false;
        };
        content.files().all(|file| match &file.place {
            _ if self.secrets.are_written(|out| reader.copy_to(file, out)).unwrap_or(true) => false,
            Place::Source { file: source, .. } => {
                std::fs::metadata(&source.path).is_ok_and(|now| Stamp::from(&now) == source.stamp)
                    || reader.copy_to(file, &mut std::io::sink()).is_ok()
            }
            _ => store.has(file),
        })
    }

    fn copy(&mut self, path: &str, content: &Content) -> Result<()> {
        if let Place::Tree(entries) = &content.place {
            self.package.add_folder(path)?;
            return entries.iter().try_for_each(|entry| {
                let path = format!("{path}/{}", entry.path);
                match &entry.file {
                    Some(file) => self.copy(&path, file),
                    None => self.package.add_folder(&path),
                }
            });
        }
        let Some(reader) = &mut self.reader else { return Ok(()) };
        self.package.add(path, content.executable, |mut out| reader.copy_to(content, &mut out))
    }

    /// The keys `a` and `a/b` cannot both be paths, so the later gets a folder of its own.
    fn free_path(&self, wish: String) -> Result<String> {
        let sql = "SELECT 1 FROM parts WHERE path >= ?1 || '/' AND path < ?1 || '0'";
        let mut is_taken = self.graph.one::<i64>(sql, [&wish])?.is_some();
        for path in Key::new(&wish).prefixes() {
            let sql = "SELECT 1 FROM parts WHERE path IN (?1, ?1 || '/')";
            is_taken |= self.graph.one::<i64>(sql, [path.as_str()])?.is_some();
        }
        if !is_taken {
            return Ok(wish);
        }
        let count: i64 = self.graph.one("SELECT max(rowid) FROM parts", [])?.unwrap_or(0);
        Ok(format!("more/{count}/{wish}"))
    }

    fn list(
        &self,
        Slot { name, is_output }: Slot,
        path: Option<&str>,
        size: u64,
        document: Option<i64>,
        remark: Option<&str>,
    ) -> Result<()> {
        let sql = "INSERT INTO parts VALUES (?, ?, ?, ?, ?, ?)";
        self.graph.execute(sql, params![path, name, is_output, size, document, remark]).map(drop)
    }
}

/// Each key's last round, with its number in the graph.
fn each_last(
    Subject { journal, run, .. }: Subject,
    graph: &Graph,
    stream: StreamId,
    mut each: impl FnMut(Document, i64) -> Result<()>,
) -> Result<()> {
    journal.each_document(run, stream, |document| {
        let sql = "SELECT 1 FROM names WHERE stream = ? AND key = ? AND round > ?";
        let later = graph.one::<i64>(sql, (stream.0, document.key.as_str(), document.round))?;
        match (graph.named(&DocumentId::from(&document))?, later) {
            (Some(number), None) => each(document, number),
            _ => Ok(()),
        }
    })
}
