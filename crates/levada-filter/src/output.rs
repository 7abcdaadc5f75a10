//! What a call makes, and the frames that carry it.

use crate::Result;
use crate::channel::Channel;
use crate::protocol::{FRAME_BYTES, Frame, INLINE_BYTES, OutputDetail, Reply, Results};
use serde::Serialize;
use serde_json::Value;
use std::borrow::Cow;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

/// What an output is taken to weigh beyond its bytes, so that a frame holds a bounded number.
const OUTPUT_BYTES: usize = 64;
/// Most records fit, and so are not moved while they are written.
const JSON_BYTES: usize = 4 << 10;

/// A document for [`Call::emit`](crate::Call::emit).
pub struct Output {
    body: Body,
    extension: Cow<'static, str>,
    detail: OutputDetail,
}

enum Body {
    Bytes(Vec<u8>),
    Path(PathBuf),
}

impl Output {
    fn new(body: Body, extension: &'static str) -> Self {
        Self { body, extension: extension.into(), detail: OutputDetail::default() }
    }

    /// With no extension.
    pub fn bytes(bytes: impl Into<Vec<u8>>) -> Self {
        Self::new(Body::Bytes(bytes.into()), "")
    }

    /// A `.txt` document.
    pub fn text(text: impl Into<String>) -> Self {
        Self::new(Body::Bytes(text.into().into_bytes()), ".txt")
    }

    /// A `.json` document.
    pub fn json(value: &impl Serialize) -> Result<Self> {
        let mut text = Vec::with_capacity(JSON_BYTES);
        serde_json::to_writer(&mut text, value)?;
        Ok(Self::new(Body::Bytes(text), ".json"))
    }

    /// A copy of a file or directory, taken when it is emitted, with the last suffix of its name.
    pub fn path(path: impl Into<PathBuf>) -> Self {
        let path = path.into();
        let suffix = path.extension().unwrap_or_default().to_string_lossy().into_owned();
        Self::new(Body::Path(path), "").extension(&suffix)
    }

    /// Follows the activation's key. A call that emits several to one stream must key them.
    pub fn key(mut self, key: impl ToString) -> Self {
        self.detail.key = Some(key.to_string());
        self
    }

    pub fn meta(mut self, field: &str, value: impl Into<Value>) -> Self {
        self.detail.meta.insert(field.into(), value.into());
        self
    }

    /// Sends it to the stream `step.<name>`.
    pub fn to(mut self, name: &str) -> Self {
        self.detail.to = Some(name.into());
        self
    }

    pub fn extension(mut self, extension: &str) -> Self {
        let dot = if extension.is_empty() || extension.starts_with('.') { "" } else { "." };
        self.extension = format!("{dot}{extension}").into();
        self
    }
}

/// Gathers the answer to a request, and sends it in frames of bounded size.
#[derive(Default)]
pub struct Answer {
    pub outbox: PathBuf,
    files_made: u64,
    head: Results,
    nanos: Vec<u64>,
    counts: Vec<u64>,
    sizes: Vec<u64>,
    payload: Vec<u8>,
    /// The running call's outputs in this frame.
    count: u64,
    weight: usize,
}

impl Answer {
    pub fn add(&mut self, channel: &Channel, output: Output) -> Result {
        let Output { body, extension, mut detail } = output;
        let before = self.payload.len();
        match body {
            Body::Bytes(bytes) if bytes.len() <= INLINE_BYTES => self.payload.extend(bytes),
            body => detail.file = Some(self.put_in_outbox(body)?),
        }
        if self.sizes.is_empty() {
            self.head.extension = extension.into();
        } else if self.head.extension != extension {
            detail.extension = Some(extension.into());
        }
        if detail != OutputDetail::default() {
            // A file is sent soon, so that the worker stores it while the next is made.
            self.weight += detail.file.as_ref().map_or(0, |_| FRAME_BYTES / 4);
            self.weight += serde_json::to_vec(&detail)?.len();
            self.head.others.push((self.sizes.len(), detail));
        }
        self.sizes.push((self.payload.len() - before) as u64);
        self.count += 1;
        self.weight += self.payload.len() - before + OUTPUT_BYTES;
        Ok(self.send_if_full(channel)?)
    }

    fn put_in_outbox(&mut self, body: Body) -> Result<String> {
        self.files_made += 1;
        let name = self.files_made.to_string();
        let target = self.outbox.join(&name);
        match body {
            Body::Bytes(bytes) => fs::write(target, bytes)?,
            Body::Path(path) => copy(&path, &target)
                .map_err(|error| format!("cannot emit {}: {error}", path.display()))?,
        }
        Ok(name)
    }

    pub fn end_call(&mut self, time: Duration, error: Option<String>) {
        self.weight += error.as_ref().map_or(0, String::len);
        self.head.errors.extend(error.map(|message| (self.nanos.len(), message)));
        self.nanos.push(time.as_nanos() as u64);
        self.counts.push(std::mem::take(&mut self.count));
    }

    pub fn send_if_full(&mut self, channel: &Channel) -> io::Result<()> {
        if self.weight > FRAME_BYTES { self.send(channel, false) } else { Ok(()) }
    }

    pub fn send(&mut self, channel: &Channel, last: bool) -> io::Result<()> {
        let head = Results { calls: self.nanos.len(), last, ..std::mem::take(&mut self.head) };
        let table = self.nanos.drain(..).chain(self.counts.drain(..)).chain(self.sizes.drain(..));
        let (table, payload) = (table.collect(), std::mem::take(&mut self.payload));
        let frame = Frame { head: Reply::Results(head), table, payload };
        channel.send(&frame)?;
        (self.payload, self.count, self.weight) = (frame.payload, 0, 0);
        self.payload.clear();
        Ok(())
    }
}

/// Follows links, so that the copy stands alone.
fn copy(source: &Path, target: &Path) -> io::Result<()> {
    if !source.is_dir() {
        return fs::copy(source, target).map(drop);
    }
    fs::create_dir(target)?;
    fs::read_dir(source)?.try_for_each(|entry| {
        let name = entry?.file_name();
        copy(&source.join(&name), &target.join(&name))
    })
}
