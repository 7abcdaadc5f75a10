//! Items in the order in which they came.

use super::page::{self, Items, Page};
use super::{Packable, Room};

/// Its items are either all loose or all packed.
pub struct Pile<T> {
    room: Room,
    loose: Vec<T>,
    pages: Vec<Page>,
    len: usize,
}

impl<T: Packable> Pile<T> {
    pub fn new(room: Room) -> Self {
        Self::of_loose(Vec::new(), room)
    }

    pub(super) fn of_loose(loose: Vec<T>, room: Room) -> Self {
        Self { room, len: loose.len(), loose, pages: Vec::new() }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn room(&self) -> &Room {
        &self.room
    }

    pub fn as_loose(&self) -> Option<&[T]> {
        self.pages.is_empty().then_some(&self.loose)
    }

    pub fn push(&mut self, item: T) {
        self.len += 1;
        if self.len <= self.room.loose {
            return self.loose.push(item);
        }
        if self.pages.is_empty() {
            for earlier in std::mem::take(&mut self.loose) {
                page::append(&mut self.pages, &earlier, &self.room);
            }
        }
        page::append(&mut self.pages, &item, &self.room);
    }

    /// Lets the last page be spilled too, when no more will come.
    pub fn seal(&mut self) {
        self.pages.last_mut().into_iter().for_each(|page| page.seal(&self.room));
    }

    pub fn clear(&mut self) {
        self.take();
    }

    fn take(&mut self) -> Self {
        std::mem::replace(self, Self::new(self.room.clone()))
    }

    pub fn iter_from(&self, start: usize) -> impl Iterator<Item = T>
    where
        T: Clone,
    {
        let (mut pages, mut skipped) = (&self.pages[..], start);
        while let Some((first, rest)) = pages.split_first().filter(|it| it.0.count <= skipped) {
            (pages, skipped) = (rest, skipped - first.count);
        }
        let loose = self.loose.get(start..).unwrap_or_default().iter().cloned();
        loose.chain(pages.iter().flat_map(Items::of).skip(skipped))
    }

    pub fn iter(&self) -> impl Iterator<Item = T>
    where
        T: Clone,
    {
        self.iter_from(0)
    }
}

impl<T: Packable> Extend<T> for Pile<T> {
    fn extend<I: IntoIterator<Item = T>>(&mut self, items: I) {
        items.into_iter().for_each(|item| self.push(item));
    }
}

/// Its pages stay in memory.
impl<T: Packable> FromIterator<T> for Pile<T> {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        let mut pile = Self::new(Room::default());
        pile.extend(items);
        pile
    }
}

/// Frees each page once it is read.
pub struct Drain<T> {
    loose: std::vec::IntoIter<T>,
    pages: std::vec::IntoIter<Page>,
    reading: Option<Box<Items<Page, T>>>,
}

impl<T: Packable> IntoIterator for Pile<T> {
    type Item = T;
    type IntoIter = Drain<T>;

    fn into_iter(self) -> Drain<T> {
        Drain { loose: self.loose.into_iter(), pages: self.pages.into_iter(), reading: None }
    }
}

impl<T: Packable> Iterator for Drain<T> {
    type Item = T;

    fn next(&mut self) -> Option<T> {
        self.loose.next().or_else(|| self.reading.as_mut()?.next()).or_else(|| {
            self.reading = self.pages.next().map(|page| Box::new(Items::of(page)));
            self.reading.as_mut()?.next()
        })
    }
}

/// First in, first out.
pub struct Queue<T> {
    front: Drain<T>,
    back: Pile<T>,
    /// How many came together last time, and so are likely to again.
    usual: usize,
}

impl<T: Packable> Queue<T> {
    pub fn new(room: Room) -> Self {
        Self { front: Pile::new(Room::default()).into_iter(), back: Pile::new(room), usual: 0 }
    }

    pub fn push(&mut self, item: T) {
        if self.back.is_empty() {
            self.back.loose.reserve_exact(self.usual);
        }
        self.back.push(item);
    }

    pub fn pop(&mut self) -> Option<T> {
        match self.front.next() {
            None if !self.back.is_empty() => {
                self.usual = self.back.loose.len();
                self.front = self.back.take().into_iter();
                self.front.next()
            }
            next => next,
        }
    }
}
