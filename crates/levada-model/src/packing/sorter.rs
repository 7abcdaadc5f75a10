//! A merge sort whose runs are packed.

use super::{Packable, Pile, Room};
use crate::Document;
use itertools::{Either, Itertools};
use std::cmp::Ordering;
use std::sync::Arc;

pub trait Ordered: Packable + Clone {
    fn order(&self, other: &Self) -> Ordering;
}

impl Ordered for Arc<Document> {
    fn order(&self, other: &Self) -> Ordering {
        self.key.cmp(&other.key)
    }
}

pub struct Sorter<T> {
    room: Room,
    loose: Vec<T>,
    runs: Vec<Pile<T>>,
    /// Of the last run.
    greatest: Option<T>,
}

impl<T: Ordered> Sorter<T> {
    pub fn new(room: Room) -> Self {
        Self { room, loose: Vec::new(), runs: Vec::new(), greatest: None }
    }

    pub fn is_packed(&self) -> bool {
        !self.runs.is_empty()
    }

    pub fn push(&mut self, item: T) {
        self.loose.push(item);
        // The upper half waits, so that items that come nearly in order make a single run.
        if self.loose.len() > 2 * self.room.loose {
            self.pack_least(self.loose.len() - self.room.loose);
        }
    }

    fn pack_least(&mut self, count: usize) {
        // They mostly come in sorted stretches, which the stable sort makes use of.
        self.loose.sort_by(T::order);
        let Some(least) = self.loose[..count].first() else { return };
        let follows = self.greatest.as_ref().is_some_and(|it| it.order(least).is_le());
        self.greatest = Some(self.loose[count - 1].clone());
        let run = match self.runs.last_mut() {
            Some(run) if follows => run,
            last => {
                last.into_iter().for_each(Pile::seal);
                self.runs.push_mut(Pile::new(self.room.with_loose(0)))
            }
        };
        run.extend(self.loose.drain(..count));
    }

    /// For going through them once.
    pub fn into_sorted(mut self) -> impl Iterator<Item = T> {
        self.loose.sort_by(T::order);
        if self.runs.is_empty() {
            return Either::Left(self.loose.into_iter());
        }
        self.runs.push(Pile::of_loose(self.loose, self.room));
        Either::Right(self.runs.into_iter().kmerge_by(|a, b| a.order(b).is_lt()))
    }

    pub fn into_pile(mut self) -> Pile<T> {
        if self.runs.is_empty() {
            self.loose.sort_by(T::order);
            return Pile::of_loose(self.loose, self.room);
        }
        self.pack_least(self.loose.len());
        if self.runs.len() == 1 {
            return self.runs.remove(0);
        }
        let mut merged = Pile::new(self.room.with_loose(0));
        merged.extend(self.into_sorted());
        merged
    }
}
