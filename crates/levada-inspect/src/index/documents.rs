//! A stream's documents, in key order and with their meta.

use super::cache::Index;
use super::{
    Browser, Listing, STARTED_OVER, Search, Spot, Stretch, find, sort_keeping_latest, spilled,
};
use crate::lineage::{Found, Gather, Origin, maker};
use anyhow::{Context, Result};
use levada_journal::paging::{Item, Series};
use levada_model::{Document, Key, Meta, StreamId, value_text};
use std::ops::Range;
use std::rc::Rc;

#[derive(Default)]
struct Documents {
    rows: Vec<Row>,
    metas: Metas,
    spilled: usize,
    has_rounds: bool,
}

struct Row {
    key: Key,
    round: u32,
    spot: Spot,
    /// Among those of its entry that went to this stream.
    output: u32,
    meta: u32,
}

/// The text of every meta, in one piece. Neighbours often have the same, and then share it.
#[derive(Default)]
struct Metas {
    text: String,
    /// Of each field's name and value, in `text`.
    lengths: Vec<[u32; 2]>,
    /// Where each meta starts in `text`, and where its fields lie in `lengths`.
    starts: Vec<(usize, Range<u32>)>,
    last: Option<Meta>,
}

impl Metas {
    fn add(&mut self, meta: &Meta) -> u32 {
        if self.last.as_ref() != Some(meta) {
            let (start, first) = (self.text.len(), self.lengths.len() as u32);
            for (field, value) in meta.iter() {
                let value = value_text(value);
                self.text.extend([field.as_str(), &value]);
                self.lengths.push([field.len() as u32, value.len() as u32]);
            }
            self.starts.push((start, first..self.lengths.len() as u32));
            self.last = Some(meta.clone());
        }
        self.starts.len() as u32 - 1
    }

    fn fields(&self, meta: u32) -> impl Iterator<Item = (&str, &str)> + Clone {
        let (start, fields) = &self.starts[meta as usize];
        let lengths = self.lengths[fields.start as usize..fields.end as usize].iter();
        lengths.scan(&self.text[*start..], |rest, &[field, value]| {
            let both;
            (both, *rest) = rest.split_at((field + value) as usize);
            Some(both.split_at(field as usize))
        })
    }
}

impl Index for Documents {
    type Of = StreamId;

    fn series(browser: Browser, stream: StreamId) -> Series {
        maker(&browser.run.plan, stream).map_or(Series::Arrivals(stream), Series::Entries)
    }

    fn add(&mut self, browser: Browser, stream: StreamId, spot: Spot, item: Item) -> Result<()> {
        for (document, output) in browser.documents_in(stream, &item)?.into_iter().zip(0..) {
            let (Document { key, round, .. }, meta) = (&document, self.metas.add(&document.meta));
            self.spilled += spilled(key);
            self.has_rounds |= *round > 0;
            self.rows.push(Row { key: key.clone(), round: *round, spot, output, meta });
        }
        Ok(())
    }

    fn settle(&mut self) {
        sort_keeping_latest(&mut self.rows, |row| (&row.key, row.round));
    }

    fn bytes(&self) -> usize {
        let Metas { text, lengths, starts, .. } = &self.metas;
        let metas = text.len() + size_of_val(&lengths[..]) + size_of_val(&starts[..]);
        size_of_val(&self.rows[..]) + self.spilled + metas
    }
}

impl Documents {
    /// Those whose keys start with all the parts of `prefix`.
    fn under(&self, prefix: &Key) -> &[Row] {
        let rows = &self.rows[self.rows.partition_point(|row| row.key < *prefix)..];
        &rows[..rows.partition_point(|row| row.key.after(prefix).is_some())]
    }

    fn select(&self, gather: &Gather, search: &Search, stretch: Stretch) -> Listing<(Spot, u32)> {
        let (rows, place) = (self.under(&gather.under), |row: &Row| (row.spot, row.output));
        if search.is_empty() && !self.has_rounds && gather.round.is_none_or(|round| round == 0) {
            let shown = rows.iter().skip(stretch.offset).take(stretch.limit);
            return Listing { total: rows.len(), items: shown.map(place).collect() };
        }
        let of_round =
            rows.chunk_by(|a, b| self.has_rounds && a.key == b.key).filter_map(|rounds| {
                rounds.iter().rfind(|row| gather.round.is_none_or(|round| round == row.round))
            });
        let mut judged = None;
        let is_sought = |row: &&Row| {
            judged.take_if(|(meta, _)| *meta != row.meta);
            let judge = || (row.meta, search.left_by_meta(self.metas.fields(row.meta)));
            let (_, left) = *judged.get_or_insert_with(judge);
            left.is_some_and(|left| search.is_met_by_key(left, row.key.as_str()))
        };
        stretch.of(of_round.filter(is_sought).map(place))
    }
}

impl Browser<'_> {
    /// In key order.
    pub fn documents(
        self,
        gather: &Gather,
        search: &Search,
        stretch: Stretch,
    ) -> Result<Listing<Found>> {
        let select = |index: &Documents| index.select(gather, search, stretch);
        let Listing { total, items } = self.consult(gather.stream, select)?;
        Ok(Listing { total, items: self.found_at(gather.stream, &items)? })
    }

    pub fn count(self, gather: &Gather) -> Result<usize> {
        Ok(self.documents(gather, &Search::default(), Stretch::first(0))?.total)
    }

    /// Of the given round, or else of the key's last.
    pub fn document(
        self,
        stream: StreamId,
        key: &Key,
        round: Option<u32>,
    ) -> Result<Option<Found>> {
        let place = self.consult(stream, |Documents { rows, .. }| {
            find(rows, key, round, |row| (&row.key, row.round)).map(|row| (row.spot, row.output))
        })?;
        Ok(self.found_at(stream, place.as_slice())?.pop())
    }

    fn found_at(self, stream: StreamId, places: &[(Spot, u32)]) -> Result<Vec<Found>> {
        let series = Documents::series(self, stream);
        // One activation may have made them all.
        let mut latest = None;
        self.fetch(series, places.iter().map(|&(spot, _)| spot), |at, item| {
            let (spot, output) = places[at];
            let (_, documents, origin) = match latest.take().filter(|(own, _, _)| *own == spot) {
                Some(same) => latest.insert(same),
                None => {
                    latest.insert((spot, self.documents_in(stream, item)?, origin(series, item)))
                }
            };
            let document: &Document = documents.get(output as usize).context(STARTED_OVER)?;
            Ok(Found { document: document.clone().into(), origin: origin.clone() })
        })
    }

    fn documents_in(self, stream: StreamId, item: &Item) -> Result<Vec<Document>> {
        let plan = &self.run.plan;
        let mut documents = match (item, maker(plan, stream)) {
            (Item::Entry(entry), Some(step)) => self.journal.outputs(plan, step, entry)?,
            (Item::Entry(_), None) => Vec::new(),
            (Item::Arrival(arrival), _) => vec![Document::clone(&arrival.document)],
        };
        documents.retain(|document| document.stream == stream);
        Ok(documents)
    }
}

fn origin(series: Series, item: &Item) -> Origin {
    match (series, item) {
        (Series::Entries(step), Item::Entry(entry)) => Origin::Made(step, Rc::new(entry.clone())),
        (_, Item::Arrival(arrival)) => {
            arrival.alias_of.clone().map_or(Origin::Input, Origin::Alias)
        }
        (Series::Arrivals(_), Item::Entry(_)) => Origin::Input,
    }
}
