//! One application of a filter: what it is given, and where its outputs go.

use crate::channel::Channel;
use crate::input::{Documents, key_at, meta_at};
use crate::output::Answer;
use crate::protocol::{Calls, Fields};
use crate::{Collection, Document, Output, Result};
use serde::Deserialize;
use std::cell::RefCell;
use std::rc::Rc;

/// One application of a filter. A call that emits nothing skips its key.
pub struct Call<'a> {
    pub(crate) channel: &'a Channel,
    pub(crate) answer: &'a RefCell<Answer>,
    pub(crate) request: &'a Calls,
    pub(crate) columns: &'a [Rc<Documents>],
    pub(crate) params: &'a Fields,
    pub(crate) state: &'a std::path::Path,
    pub(crate) at: usize,
}

impl<'a> Call<'a> {
    pub fn input(&self, name: &str) -> Result<Document> {
        self.optional(name)?.ok_or_else(|| format!("`{name}` has no document for this key").into())
    }

    /// For an input that says `optional: true`.
    pub fn optional(&self, name: &str) -> Result<Option<Document>> {
        let column = self.column(name)?;
        match column.detail(self.at) {
            Some(detail) if detail.missing => Ok(None),
            Some(detail) if detail.collection.is_some() => {
                Err(format!("`{name}` is a collection, not a document").into())
            }
            _ => Ok(Some(Document::new(column.clone(), self.at))),
        }
    }

    pub fn collection(&self, name: &str) -> Result<Collection<'a>> {
        let head = self.column(name)?.detail(self.at).and_then(|d| d.collection.as_ref());
        let head = head.ok_or_else(|| format!("`{name}` is not a collection"))?;
        Ok(Collection::new(self.channel, head))
    }

    /// The step's one input, whatever it is called.
    pub fn only(&self) -> Result<Document> {
        self.input(self.only_name()?)
    }

    /// The step's one input, whatever it is called, as a collection.
    pub fn only_collection(&self) -> Result<Collection<'a>> {
        self.collection(self.only_name()?)
    }

    /// Needs [`Filter::param`](crate::Filter::param).
    pub fn param<T: Deserialize<'a>>(&self, name: &str) -> Result<T> {
        let undeclared = || format!("declare `.param({name:?})` to be given it");
        let value = self.params.get(name).ok_or_else(undeclared)?;
        Ok(T::deserialize(value).map_err(|error| format!("the param `{name}`: {error}"))?)
    }

    /// Needs [`Filter::keys`](crate::Filter::keys).
    pub fn key(&self) -> Result<&'a str> {
        key_at(&self.request.keys, self.at)
    }

    /// Needs [`Filter::meta`](crate::Filter::meta).
    pub fn meta(&self) -> Result<&'a Fields> {
        meta_at(&self.request.metas, self.at)
    }

    /// Outputs leave as they are made, but count only if the call succeeds.
    pub fn emit(&self, output: Output) -> Result {
        self.answer.borrow_mut().add(self.channel, output)
    }

    fn column(&self, name: &str) -> Result<&'a Rc<Documents>> {
        let column = self.columns.iter().find(|column| column.head.name == name);
        Ok(column.ok_or_else(|| format!("no input `{name}` is given to this call"))?)
    }

    fn only_name(&self) -> Result<&'a str> {
        match self.columns {
            [column] => Ok(&column.head.name),
            columns => Err(format!("expected one input, not {}", columns.len()).into()),
        }
    }
}
