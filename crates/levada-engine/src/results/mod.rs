//! The `results/` folder: ordinary files, never half written, that never cost the user one of theirs.

mod bucket;
mod clashes;
mod holdings;
mod staging;
mod table;

pub use bucket::ResultsCopy;
pub use table::write as write_table;

use crate::{Home, ResultChanges};
use anyhow::{Context, Result};
use holdings::{Found, Holdings};
use levada_journal::{Journal, ResultFile};
use levada_model::packing::{Pile, Room};
use levada_model::plan::Deliverable;
use levada_model::{Content, Document, Key, Place, Plan, StreamId};
use levada_store::Store;
use rustc_hash::FxHashSet;
use staging::Staging;
use std::path::PathBuf;
use std::sync::Arc;

pub fn folder(plan: &Plan) -> PathBuf {
    plan.dir().join("results")
}

/// The documents of one of the plan's outputs, in any order.
pub type Delivered = Pile<Arc<Document>>;

pub fn nothing_delivered(plan: &Plan, room: &Room) -> Vec<Delivered> {
    plan.outputs.iter().map(|_| Pile::new(room.without_meta())).collect()
}

pub struct Delivery<'a> {
    pub plan: &'a Plan,
    pub home: &'a Home,
    pub store: &'a Store,
    pub journal: &'a Journal,
    /// The run succeeded and was whole, so what it did not yield is no longer a result.
    pub is_final: bool,
}

/// A file, or with no content an empty folder, by its path within the results.
struct Wanted<'a> {
    path: String,
    content: Option<Content>,
    output: &'a Deliverable,
    /// Of the document that it is, or lies in. A table has none, and is staged already.
    key: Option<Key>,
}

impl Delivery<'_> {
    /// `delivered` has the documents of each of the plan's outputs.
    pub fn write(
        &self,
        delivered: Vec<Delivered>,
        is_whole: impl Fn(StreamId) -> bool,
        changes: &mut ResultChanges,
    ) -> Result<()> {
        let (folder, workflow) = (folder(self.plan), self.home.name_of(&self.plan.file));
        let before = self.journal.result_files(&workflow)?;
        let is_wanted = !self.plan.leaves_results && self.plan.sample.is_none();
        if !is_wanted || (before.is_empty() && self.plan.outputs.is_empty()) {
            return Ok(());
        }
        let neighbours = self.journal.neighbours_result_files(&workflow)?;
        let holdings = Holdings::new(&folder, &before, &neighbours);
        let mut staging = Staging::new(&folder);
        let wanted = self.list(delivered, is_whole, &mut staging)?;

        let (mut reader, mut after, mut incoming) = (self.store.reader(), Vec::new(), Vec::new());
        for Wanted { path, content, key, .. } in &wanted {
            let Some(content) = content else { continue };
            match holdings.find(path)? {
                Found::File { file, executable, .. }
                    if (file.digest, executable) == (content.digest, content.executable) =>
                {
                    after.push(file)
                }
                _ => {
                    if key.is_some() {
                        let written = reader.materialise(content, &staging.place_for(path)?);
                        written.with_context(|| format!("cannot write the result {path}"))?;
                    }
                    let (path, digest) = (path.clone(), content.digest);
                    incoming.push(ResultFile { path, digest, stamp: None });
                }
            }
        }
        (changes.unchanged, changes.written) = (after.len() as u64, incoming.len() as u64);
        if !incoming.is_empty() {
            staging.sync()?;
            // After a crash from here on, both versions are known as ours.
            self.journal.set_result_files(&workflow, &[&before[..], &incoming].concat())?;
        }

        let paths: FxHashSet<_> = wanted.iter().map(|wanted| wanted.path.as_str()).collect();
        let mut seen = FxHashSet::default();
        for old in before.iter().filter(|old| !paths.contains(&*old.path) && seen.insert(&old.path))
        {
            after.extend(self.retire(&holdings, &old.path, changes)?);
        }
        let mut ready = FxHashSet::default();
        for Wanted { path, .. } in wanted.iter().filter(|wanted| wanted.content.is_none()) {
            holdings.make_folders(path, &mut ready, changes)?;
        }
        for file in &incoming {
            let (parent, _) = file.path.rsplit_once('/').unwrap_or_default();
            holdings.make_folders(parent, &mut ready, changes)?;
            holdings.make_way(&file.path, changes)?;
            after.push(ResultFile { stamp: staging.publish(&file.path)?, ..file.clone() });
        }
        staging.finish(ready.iter().copied())?;

        after.sort_unstable_by(|a, b| a.path.cmp(&b.path));
        if after != before || !incoming.is_empty() {
            self.journal.set_result_files(&workflow, &after)?;
        }
        self.upload(&wanted, &workflow)
    }

    fn upload(&self, wanted: &[Wanted], workflow: &str) -> Result<()> {
        let Some(copy) = ResultsCopy::open(self.plan, self.home)? else { return Ok(()) };
        let files = wanted.iter().filter_map(|it| Some((&*it.path, it.content.as_ref()?.digest)));
        let author = format!("{} {workflow}", self.journal.name()?);
        copy.update(&folder(self.plan), &files.collect::<Vec<_>>(), &author, self.is_final)
    }

    /// Deals with a file that this run did not yield, and returns it if it is still ours.
    fn retire(
        &self,
        holdings: &Holdings,
        path: &str,
        changes: &mut ResultChanges,
    ) -> Result<Option<ResultFile>> {
        match holdings.find(path)? {
            Found::File { file, is_ours: true, .. } if !self.is_final => {
                changes.outdated.push(path.into());
                return Ok(Some(file));
            }
            Found::File { file, is_ours: true, .. } if !holdings.is_neighbours(&file) => {
                holdings.remove(path)?;
                changes.removed.push(path.into());
            }
            Found::File { file, .. } if holdings.is_neighbours(&file) => {}
            Found::Nothing => {}
            _ => changes.left.push(path.into()),
        }
        Ok(None)
    }

    /// Tables are staged on the way, since only that gives their digests.
    fn list(
        &self,
        delivered: Vec<Delivered>,
        is_whole: impl Fn(StreamId) -> bool,
        staging: &mut Staging,
    ) -> Result<Vec<Wanted<'_>>> {
        let mut wanted = Vec::new();
        for (output, documents) in self.plan.outputs.iter().zip(delivered) {
            match output.table {
                None => documents.into_iter().for_each(|it| add_document(&mut wanted, output, &it)),
                Some(format) if is_whole(output.stream) => {
                    let documents = table::in_key_order(documents, self.store);
                    let (path, staged) = (output.name.clone(), staging.place_for(&output.name)?);
                    table::write(
                        format,
                        |visit| documents.iter().try_for_each(|it| visit(&it)),
                        self.store,
                        &staged,
                    )
                    .with_context(|| format!("cannot write the table {path}"))?;
                    let content = Some(levada_store::hash_file(staged, |_| None)?);
                    wanted.push(Wanted { path, content, output, key: None });
                }
                Some(_) => {}
            }
        }
        clashes::refuse(&wanted, self.plan)?;
        Ok(wanted)
    }
}

fn add_document<'a>(wanted: &mut Vec<Wanted<'a>>, output: &'a Deliverable, document: &Document) {
    let path = output.path_of(&document.key, &document.extension);
    let key = || Some(document.key.clone());
    let mut add = |path, content| wanted.push(Wanted { path, content, output, key: key() });
    match &document.content.place {
        Place::Tree(entries) if entries.is_empty() => add(path, None),
        Place::Tree(entries) => {
            entries.iter().for_each(|it| add(format!("{path}/{}", it.path), it.file.clone()))
        }
        _ => add(path, Some(document.content.clone())),
    }
}
