//! Turns activations into requests, and collections into their parts.

use super::answer::HeldFrame;
use super::host::{INBOX, OUTBOX};
use super::{Job, Stop, Takes, copies, path_text};
use anyhow::Result;
use levada_filter::protocol::{
    Calls, CollectionHead, Column, Detail, FRAME_BYTES, Fields, Frame, Held, INLINE_BYTES,
    NeededInput, Part, Request,
};
use levada_model::{Activation, Arg, Collection, Content, Document, Key, Meta};
use levada_store::Reader;
use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

/// What a document is taken to weigh beyond its bytes, so that a frame holds a bounded number.
const DOCUMENT_BYTES: usize = 256;
/// A file costs so much more than a piece of the payload that few are made ahead.
const FILE_BYTES: usize = FRAME_BYTES / 32;
/// A smaller document goes through the socket as quickly as a filter opens a pack.
const STRETCH_BYTES: u64 = 64 << 10;
/// So many of a collection's members stay in the processor's cache while they are sent.
const MOST_MEMBERS: usize = 2048;
/// Equal documents may be held at several positions, of which so many are tried.
const HELD_CANDIDATES: usize = 4;
/// In the outbox: a file that the Python runtime may write its next large output over.
const SPARE: &str = "spare";

/// By step.
pub type HeldOutputs = BTreeMap<u32, HeldFrame>;

/// Hands a filter its documents. The files and collections last until [`Stager::clear`].
pub struct Stager<'a> {
    job: Job<'a>,
    reader: Reader<'a>,
    inbox: PathBuf,
    /// Where the filter looks for a file to write over, if it does.
    spare: Option<PathBuf>,
    /// It reads documents from packs itself, which saves copying them through the socket.
    takes_stretches: bool,
    /// Everything goes as a file, since nothing will answer a fetch.
    by_hand: bool,
    /// The instance whose calls these are, if the filter is stateful.
    pub instance: Option<&'a Activation>,
    /// Counts an instance's requests, whose copies must not meet.
    requests: usize,
    collections: BTreeMap<usize, Offered<'a>>,
    ahead: Option<Ahead>,
    copies: HashSet<(PathBuf, usize)>,
    originals: Vec<Content>,
    /// The bytes of the frame that is being made.
    table: Vec<u64>,
    payload: Vec<u8>,
}

/// The next part of a collection that is being read in order.
struct Ahead {
    collection: usize,
    start: usize,
    frame: Option<Frame<Request>>,
}

#[derive(Clone)]
struct Offered<'a> {
    collection: &'a Collection,
    input: Input<'a>,
}

/// One input of one request.
#[derive(Clone)]
struct Input<'a> {
    binding: usize,
    needed: &'a NeededInput,
    /// Where its copies go.
    folder: PathBuf,
}

impl<'a> Stager<'a> {
    pub fn new(job: Job<'a>, process_folder: &Path, by_hand: bool) -> Self {
        let is_local_python = job.host.takes_originals && !job.host.python.is_null() && !by_hand;
        Self {
            job,
            takes_stretches: is_local_python,
            spare: is_local_python.then(|| process_folder.join(OUTBOX).join(SPARE)),
            reader: job.context.store.reader(),
            inbox: process_folder.join(INBOX),
            by_hand,
            instance: None,
            requests: 0,
            collections: BTreeMap::new(),
            ahead: None,
            copies: HashSet::new(),
            originals: Vec::new(),
            table: Vec::new(),
            payload: Vec::new(),
        }
    }

    fn arg(&self, call: &'a Activation, binding: usize) -> &'a Arg {
        let shared = || self.instance?.args.get(binding);
        let own = call.args.get(binding).filter(|arg| !matches!(arg, Arg::Missing));
        own.or_else(shared).unwrap_or(&Arg::Missing)
    }

    fn wants_copy(&self, needed: &NeededInput, document: &Document) -> bool {
        let is_excepted = |extension: &String| extension.eq_ignore_ascii_case(&document.extension);
        self.by_hand
            || document.content.is_directory()
            || (needed.copy && !needed.except.iter().any(is_excepted))
    }

    /// How much of a frame a document takes; `None` if it goes as a file.
    fn weight(&self, needed: &NeededInput, document: &Document) -> Option<usize> {
        let size = usize::try_from(document.content.size).ok()?;
        (size <= INLINE_BYTES && !self.wants_copy(needed, document))
            .then(|| size + labels_weight(needed.key, &document.key, needed.meta, &document.meta))
    }

    /// How many of these calls make one request. One with files or collections goes alone.
    pub fn fitting(&self, takes: &Takes, calls: &'a [Activation]) -> usize {
        let mut total = 0;
        let fits = |call: &&'a Activation| {
            let weight = |(binding, needed)| match self.arg(call, binding) {
                Arg::Document(document) => self.weight(needed, document),
                Arg::Collection(_) => None,
                Arg::Missing => Some(0),
            };
            takes.inputs().map(weight).sum::<Option<usize>>().is_some_and(|weight| {
                let needs = &takes.needs;
                total += weight + labels_weight(needs.key, &call.key, needs.meta, &call.meta);
                total <= 2 * FRAME_BYTES
            })
        };
        calls.iter().take_while(fits).count().max(1).min(calls.len())
    }

    pub fn request(
        &mut self,
        takes: &'a Takes,
        calls: &'a [Activation],
        budget: Duration,
        held: &HeldOutputs,
    ) -> Result<Frame<Request>, Stop> {
        self.requests += 1;
        self.spare.iter().for_each(|path| self.job.context.store.lend_spare(path));
        let folder = match takes.part {
            Part::Call if self.instance.is_none() => self.inbox.clone(),
            _ => self.inbox.join(self.requests.to_string()),
        };
        let mut inputs = Vec::new();
        for (binding, needed) in takes.inputs() {
            let args = Vec::from_iter(calls.iter().map(|call| self.arg(call, binding)));
            let input = Input { binding, needed, folder: folder.clone() };
            inputs.push(self.column_of_args(&input, &args, held)?);
        }
        let needs = &takes.needs;
        Ok(self.frame(Request::Call(Calls {
            step: self.job.id.0,
            part: takes.part,
            count: calls.len(),
            budget: budget.as_nanos().min(1 << 53) as u64,
            inputs,
            keys: needs.key.then(|| calls.iter().map(|call| call.key.to_string()).collect()),
            metas: needs.meta.then(|| calls.iter().map(|call| fields(&call.meta)).collect()),
        })))
    }

    fn frame(&mut self, head: Request) -> Frame<Request> {
        let (table, payload) = (std::mem::take(&mut self.table), std::mem::take(&mut self.payload));
        Frame { head, table, payload }
    }

    fn column_of_args(
        &mut self,
        input: &Input<'a>,
        args: &[&'a Arg],
        held: &HeldOutputs,
    ) -> Result<Column, Stop> {
        let documents = Vec::from_iter(args.iter().map(|arg| match arg {
            Arg::Document(document) => Some(&**document),
            _ => None,
        }));
        let mut column = new_column(input.needed, &documents);
        let is_small =
            |d: &Option<&Document>| d.is_some_and(|d| self.weight(input.needed, d).is_some());
        if documents.iter().all(is_small) {
            column.held = find_held(held, &documents);
        }
        if column.held.is_none() {
            let sizes = documents.iter().flatten().map(|document| document.content.size as usize);
            self.payload.reserve(sizes.filter(|&size| size <= INLINE_BYTES).sum());
        }
        for (at, arg) in args.iter().enumerate() {
            let detail = match arg {
                Arg::Document(document) => {
                    self.add(&mut column, at, input, document, None)?;
                    continue;
                }
                Arg::Missing => Detail { missing: true, ..Detail::default() },
                Arg::Collection(collection) => {
                    let head = self.offer(Offered { collection, input: input.clone() })?;
                    Detail { collection: Some(head), ..Detail::default() }
                }
            };
            self.table.push(0);
            column.others.push((at, detail));
        }
        Ok(column)
    }

    fn offer(&mut self, offered: Offered<'a>) -> Result<CollectionHead, Stop> {
        // Never used again, so a filter that keeps a collection too long cannot read another.
        static OFFERED: AtomicUsize = AtomicUsize::new(0);
        let id = OFFERED.fetch_add(1, Ordering::Relaxed);
        let (length, sizes) = (offered.collection.members.len(), self.table.len());
        let all = || Vec::from_iter(offered.collection.members.iter());
        let members = self.by_hand.then(|| self.column_of_members(&offered, 0, &all()));
        self.table.truncate(sizes);
        self.collections.insert(id, offered);
        Ok(CollectionHead { id, length, members: members.transpose()?.map(Box::new) })
    }

    /// Answers a fetch.
    pub fn members(&mut self, collection: usize, start: usize) -> Result<Frame<Request>, Stop> {
        let foreseen = self.ahead.take_if(|it| (it.collection, it.start) == (collection, start));
        let is_in_order = start == 0 || foreseen.is_some();
        let frame = foreseen.and_then(|it| it.frame);
        let frame = match frame {
            Some(frame) => frame,
            None => self.part(collection, start, true)?,
        };
        let next = Ahead { collection, start: start + frame.table.len(), frame: None };
        self.ahead = is_in_order.then_some(next);
        Ok(frame)
    }

    /// Readies the next part while the filter reads the last. A fault can wait until that is fetched.
    pub fn read_ahead(&mut self) {
        if let Some(ahead) = self.ahead.take() {
            let frame = self.part(ahead.collection, ahead.start, false).ok();
            (self.table, self.payload) = Default::default();
            self.ahead = Some(Ahead { frame, ..ahead });
        }
    }

    /// The next members, no more than fit a frame. Without files, it ends before the first that needs one.
    fn part(&mut self, id: usize, start: usize, with_files: bool) -> Result<Frame<Request>, Stop> {
        let Some(offered) = self.collections.get(&id).cloned() else {
            return Ok(Frame::new(Request::Members { column: None }));
        };
        let mut total = 0;
        let members: Vec<_> = (offered.collection.members.iter_from(start))
            .take(MOST_MEMBERS)
            .take_while(|member| {
                let has_room = total < FRAME_BYTES;
                let as_file = FILE_BYTES.saturating_add(member.content.size as usize / 16);
                let weight = self.weight(offered.input.needed, member);
                total += weight.unwrap_or(as_file);
                has_room && (with_files || weight.is_some())
            })
            .collect();
        if members.is_empty() {
            return Err(Stop::breach("it asked for members past a collection's end"));
        }
        let column = Some(self.column_of_members(&offered, start, &members)?);
        Ok(self.frame(Request::Members { column }))
    }

    fn column_of_members(
        &mut self,
        offered: &Offered<'a>,
        start: usize,
        members: &[Arc<Document>],
    ) -> Result<Column, Stop> {
        let documents = Vec::from_iter(members.iter().map(|member| Some(&**member)));
        let mut column = new_column(offered.input.needed, &documents);
        for (at, member) in members.iter().enumerate() {
            self.add(&mut column, at, &offered.input, member, Some(start + at))?;
        }
        Ok(column)
    }

    /// `member` is the document's position in its collection.
    fn add(
        &mut self,
        column: &mut Column,
        at: usize,
        input: &Input,
        document: &Document,
        member: Option<usize>,
    ) -> Result<(), Stop> {
        let (content, extension) = (&document.content, document.extension.as_str());
        let is_small = content.size <= INLINE_BYTES as u64;
        let wants_copy = self.wants_copy(input.needed, document);
        let extension = (extension != column.extension).then(|| extension.to_owned());
        if is_small && !wants_copy {
            if column.held.is_none() {
                if let Some((pack, offset)) = self.stretch_of(document) {
                    let original = Some(path_text(&std::path::absolute(pack)?)?);
                    let stretch = Some((offset, content.size));
                    let detail = Detail { extension, original, stretch, ..Detail::default() };
                    self.table.push(0);
                    column.others.push((at, detail));
                    return Ok(());
                }
                self.table.push(content.size);
                self.payload.extend_from_slice(self.reader.read(content)?);
            }
            if extension.is_some() {
                column.others.push((at, Detail { extension, ..Detail::default() }));
            }
            return Ok(());
        }
        let mut detail = Detail { extension, ..Detail::default() };
        let may_share = self.job.host.takes_originals && !wants_copy;
        match may_share.then(|| self.job.context.store.file_of(content)).flatten() {
            Some(original) => {
                detail.original = Some(path_text(&std::path::absolute(original)?)?);
                self.originals.push(content.clone());
            }
            None => detail.copy = Some(path_text(&self.copy(input, document, member)?)?),
        }
        self.table.push(0);
        column.others.push((at, detail));
        Ok(())
    }

    fn stretch_of(&self, Document { content, extension, .. }: &Document) -> Option<(PathBuf, u64)> {
        // The runtime parses JSON that repeats only once, which it sees by its bytes.
        let pays =
            self.takes_stretches && content.size >= STRETCH_BYTES && extension.as_str() != ".json";
        pays.then(|| self.job.context.store.stretch_of(content)).flatten()
    }

    /// The name of a copy shows its key only if the step depends on that.
    fn copy(
        &mut self,
        input: &Input,
        document: &Document,
        member: Option<usize>,
    ) -> Result<PathBuf, Stop> {
        let shown = match self.job.described.identity.bindings[input.binding].key {
            true => document.key.clone(),
            false => member.map(|at| Key::number(at as u64 + 1)).unwrap_or_default(),
        };
        let binding = &self.job.step.bindings[input.binding];
        let relative = copies::place_of(binding, &shown, &document.extension);
        let path = input.folder.join(&relative);
        if self.copies.is_empty() && !self.by_hand {
            copies::clear(self.job, &self.inbox)?;
        }
        // A collection may be read more than once.
        if self.copies.insert((input.folder.join(&binding.name), member.unwrap_or(0)))
            || !path.exists()
        {
            copies::make(&mut self.reader, &document.content, &input.folder, &relative)?;
        }
        Ok(path)
    }

    /// Ends the activations that were staged. Fails if a user's file changed while they read it.
    pub fn clear(&mut self) -> Result<()> {
        self.collections.clear();
        self.ahead = None;
        self.requests = 0;
        if !std::mem::take(&mut self.copies).is_empty() {
            copies::clear(self.job, &self.inbox)?;
        }
        self.originals.drain(..).try_for_each(|content| self.job.context.store.confirm(&content))
    }
}

fn new_column(needed: &NeededInput, documents: &[Option<&Document>]) -> Column {
    let first = documents.iter().flatten().next();
    let key = |d: &Option<&Document>| d.map(|d| d.key.to_string()).unwrap_or_default();
    let meta = |d: &Option<&Document>| d.map(|d| fields(&d.meta)).unwrap_or_default();
    Column {
        name: needed.name.clone(),
        extension: first.map(|document| document.extension.to_string()).unwrap_or_default(),
        keys: needed.key.then(|| documents.iter().map(key).collect()),
        metas: needed.meta.then(|| documents.iter().map(meta).collect()),
        ..Column::default()
    }
}

/// Where the process has just these documents, in this order.
fn find_held(held: &HeldOutputs, documents: &[Option<&Document>]) -> Option<Held> {
    let wanted = || documents.iter().map(|document| document.map(|d| d.content.digest));
    let first = wanted().next()?;
    held.iter().find_map(|(&step, frame)| {
        let runs = frame.digests.windows(documents.len()).enumerate();
        let mut candidates = runs.filter(|(_, run)| run[0] == first).take(HELD_CANDIDATES);
        let (start, _) = candidates.find(|(_, run)| run.iter().copied().eq(wanted()))?;
        Some(Held { step, start, flat: frame.is_flat })
    })
}

fn fields(meta: &Meta) -> Fields {
    meta.iter().map(|(name, value)| (name.clone(), value.clone())).collect()
}

fn labels_weight(with_key: bool, key: &Key, with_meta: bool, meta: &Meta) -> usize {
    let meta = if with_meta { serde_json::to_vec(meta).map_or(0, |text| text.len()) } else { 0 };
    DOCUMENT_BYTES + meta + if with_key { key.as_str().len() } else { 0 }
}
