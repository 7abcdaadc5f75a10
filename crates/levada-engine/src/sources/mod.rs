//! The workflow's inputs. Each is checked before anything runs, then read by a thread of its own,
//! one batch ahead of the core's demand.

mod arrivals;
mod cwl;
mod dataset;
mod downloads;
mod feed;
mod files;
mod known;
mod listing;
mod remote;
mod sheet;

pub use arrivals::{Arrived, Lookout, Survey};
pub use files::is_settled;
pub use listing::{Listing, list};

use crate::inbox::Outbox;
use crate::{Home, Options};
use anyhow::Result;
use downloads::Downloads;
use feed::Feed;
use files::Hasher;
use levada_core::Item;
use levada_journal::{Bookmark, Journal, StampUpdate};
use levada_model::plan::Source;
use levada_model::{Content, Document, InputId, Key, Meta, Plan, StreamId};
use std::sync::mpsc::{Sender, channel};

pub struct Reading {
    pub items: Vec<Item>,
    pub stamps: Option<StampUpdate>,
    /// The input's name, and where these items start if that is far into it.
    pub bookmark: (String, Option<Bookmark>),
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
        home: &Home,
        options: &Options,
        outbox: &Outbox,
    ) -> Result<Self> {
        let mut demands = Vec::new();
        let bookmarks =
            past.map(|journal| journal.bookmarks(&plan.name)).transpose()?.unwrap_or_default();
        for (input, listing) in plan.input_ids().zip(listings) {
            let (demand, demanded) = channel();
            demands.push(demand);
            let scope = match &plan[input].source {
                Source::Files { pattern, .. } => pattern.clone(),
                _ => format!("{}/{}", plan.name, plan[input].name),
            };
            let known = past.map(|journal| journal.stamps(&scope)).transpose()?.unwrap_or_default();
            let hasher = Hasher::new(plan.dir(), scope, known, options.jobs as usize);
            let (stream, name) = (plan[input].stream, plan[input].name.clone());
            let bookmark = bookmarks.get(&name).copied();
            let feed = Feed {
                input,
                sample: plan.sample.as_ref().and_then(|sample| sample.get(&name)).cloned(),
                name,
                demanded,
                outbox: outbox.clone(),
                hasher,
                downloads: Downloads::new(home, options.dry_run),
                items: Vec::new(),
                bookmark,
            };
            std::thread::Builder::new()
                .name("input".into())
                .spawn(move || feed.run(listing, stream))?;
        }
        Ok(Self { demands })
    }

    pub fn ask(&self, input: InputId) {
        let _ = self.demands[input.index()].send(());
    }
}

fn document(stream: StreamId, key: Key, meta: Meta, extension: &str, content: Content) -> Document {
    Document { key, meta, extension: extension.into(), content, is_value: false, stream, round: 0 }
}
