//! The documents that a call is given.

use crate::Result;
use crate::channel::Channel;
use crate::protocol::{CollectionHead, Column, Detail, Fields, Frame, Reply, Request};
use serde::Deserialize;
use std::cell::OnceCell;
use std::ops::Range;
use std::path::Path;
use std::rc::Rc;

/// A column with its bytes.
pub struct Documents {
    pub head: Column,
    ranges: Vec<Range<usize>>,
    payload: Rc<Vec<u8>>,
}

impl Documents {
    /// The documents lie in `payload` from `start` on, which is moved past them.
    pub fn new(head: Column, sizes: &[u64], payload: Rc<Vec<u8>>, start: &mut usize) -> Rc<Self> {
        let range = |&size: &u64| std::mem::replace(start, *start + size as usize)..*start;
        Rc::new(Self { head, ranges: sizes.iter().map(range).collect(), payload })
    }

    pub fn detail(&self, at: usize) -> Option<&Detail> {
        let found = self.head.others.binary_search_by_key(&at, |(position, _)| *position);
        found.ok().map(|found| &self.head.others[found].1)
    }
}

/// Immutable bytes. A large document is read when they are first asked for.
pub struct Document {
    column: Rc<Documents>,
    at: usize,
    loaded: OnceCell<Vec<u8>>,
}

impl Document {
    pub(crate) fn new(column: Rc<Documents>, at: usize) -> Self {
        Self { column, at, loaded: OnceCell::new() }
    }

    pub fn bytes(&self) -> Result<&[u8]> {
        let detail = self.column.detail(self.at);
        let Some(file) = detail.and_then(|d| d.copy.as_ref().or(d.original.as_ref())) else {
            let range = self.column.ranges[self.at].clone();
            return Ok(self.column.payload.get(range).ok_or("the request is too short")?);
        };
        if let Some(bytes) = self.loaded.get() {
            return Ok(bytes);
        }
        let name = &self.column.head.name;
        let bytes = std::fs::read(file).map_err(|e| format!("cannot read `{name}`: {e}"))?;
        Ok(self.loaded.get_or_init(|| bytes))
    }

    pub fn text(&self) -> Result<&str> {
        Ok(str::from_utf8(self.bytes()?)?)
    }

    pub fn json<'a, T: Deserialize<'a>>(&'a self) -> Result<T> {
        Ok(serde_json::from_slice(self.bytes()?)?)
    }

    /// With its dot, or empty.
    pub fn extension(&self) -> &str {
        let own = self.column.detail(self.at).and_then(|detail| detail.extension.as_ref());
        own.unwrap_or(&self.column.head.extension)
    }

    /// A private copy of the file or directory. Needs [`Filter::paths`](crate::Filter::paths).
    pub fn path(&self) -> Result<&Path> {
        let copy = self.column.detail(self.at).and_then(|detail| detail.copy.as_ref());
        Ok(Path::new(copy.ok_or("declare `.paths()` to be given files")?))
    }

    /// Needs [`Filter::keys`](crate::Filter::keys).
    pub fn key(&self) -> Result<&str> {
        key_at(&self.column.head.keys, self.at)
    }

    /// Needs [`Filter::meta`](crate::Filter::meta).
    pub fn meta(&self) -> Result<&Fields> {
        meta_at(&self.column.head.metas, self.at)
    }
}

pub fn key_at(keys: &Option<Vec<String>>, at: usize) -> Result<&str> {
    Ok(keys.iter().find_map(|keys| keys.get(at)).ok_or("declare `.keys()` to be given keys")?)
}

pub fn meta_at(metas: &Option<Vec<Fields>>, at: usize) -> Result<&Fields> {
    Ok(metas.iter().find_map(|metas| metas.get(at)).ok_or("declare `.meta()` to be given meta")?)
}

/// A collection's members in key order. Only the part that is being read is in memory.
pub struct Collection<'a> {
    channel: &'a Channel,
    id: usize,
    remaining: Range<usize>,
    part: Rc<Documents>,
    part_start: usize,
}

impl<'a> Collection<'a> {
    pub(crate) fn new(channel: &'a Channel, head: &CollectionHead) -> Self {
        let sizes = vec![0; if head.members.is_some() { head.length } else { 0 }];
        let members = head.members.as_deref().cloned().unwrap_or_default();
        let part = Documents::new(members, &sizes, Rc::default(), &mut 0);
        Self { channel, id: head.id, remaining: 0..head.length, part, part_start: 0 }
    }

    fn member(&mut self, at: usize) -> Result<Document> {
        if at >= self.part_start + self.part.ranges.len() {
            self.channel.send(&Frame::new(Reply::Fetch { collection: self.id, start: at }))?;
            let Frame { head, table, payload } = self.channel.receive()?;
            let Request::Members { column: Some(column) } = head else {
                return Err("the collection can no longer be read".into());
            };
            (self.part, self.part_start) =
                (Documents::new(column, &table, payload.into(), &mut 0), at);
        }
        Ok(Document::new(self.part.clone(), at - self.part_start))
    }
}

impl Iterator for Collection<'_> {
    type Item = Result<Document>;

    fn next(&mut self) -> Option<Self::Item> {
        self.remaining.next().map(|at| self.member(at))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.remaining.size_hint()
    }
}

impl ExactSizeIterator for Collection<'_> {}
