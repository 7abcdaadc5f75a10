//! Values by key, in about 20 bytes of memory each once they are packed.

use super::page::{self, Page};
use super::{Packable, Room};
use crate::Key;
use hashbrown::HashTable;
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::hash::BuildHasher;

pub struct PackedMap<V> {
    room: Room,
    loose: FxHashMap<Key, V>,
    spots: HashTable<Spot>,
    /// The count of each is that of the entries that were not removed.
    pages: Vec<Page>,
}

/// Where an entry lies. Its key is there too, since many keys have the same `hash`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Spot {
    page: u32,
    start: u16,
    /// `u16::MAX` for all the rest of the page.
    length: u16,
    hash: u32,
}

fn short_hash(key: &Key) -> u32 {
    FxBuildHasher.hash_one(key) as u32
}

/// The table uses both the lowest and the highest bits.
fn widened(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}

impl<V: Packable> PackedMap<V> {
    pub fn new(room: Room) -> Self {
        Self { room, loose: FxHashMap::default(), spots: HashTable::new(), pages: Vec::new() }
    }

    /// The key must not be there already.
    pub fn insert_new(&mut self, key: Key, value: V) {
        if self.loose.len() < self.room.loose {
            self.loose.insert(key, value);
            return;
        }
        let hash = short_hash(&key);
        let range = page::append(&mut self.pages, &(key, value), &self.room);
        // A page is sealed once it has `page_bytes`, so every entry starts before that.
        let (page, start) = (self.pages.len() as u32 - 1, range.start as u16);
        let spot = Spot { page, start, length: range.len().try_into().unwrap_or(u16::MAX), hash };
        self.spots.insert_unique(widened(hash), spot, |spot| widened(spot.hash));
    }

    pub fn get(&self, key: &Key) -> Option<V>
    where
        V: Clone,
    {
        self.loose.get(key).cloned().or_else(|| Some(self.find_packed(key)?.1))
    }

    pub fn remove(&mut self, key: &Key) -> Option<V> {
        self.loose.remove(key).or_else(|| {
            let (spot, value) = self.find_packed(key)?;
            self.spots.find_entry(widened(spot.hash), |it| *it == spot).ok()?.remove();
            let page = &mut self.pages[spot.page as usize];
            page.count -= 1;
            if page.count == 0 {
                *page = Page::default();
            }
            Some(value)
        })
    }

    fn find_packed(&self, key: &Key) -> Option<(Spot, V)> {
        let hash = (!self.spots.is_empty()).then(|| short_hash(key))?;
        let mut alike = self.spots.iter_hash(widened(hash)).filter(|spot| spot.hash == hash);
        alike.find_map(|&spot| {
            let (own, value): (Key, V) = spot.read(&self.pages);
            (own == *key).then_some((spot, value))
        })
    }

    /// In no particular order.
    pub fn into_entries(self) -> impl Iterator<Item = (Key, V)> {
        let mut spots = Vec::from_iter(self.spots);
        spots.sort_unstable();
        self.loose.into_iter().chain(spots.into_iter().map(move |spot| spot.read(&self.pages)))
    }
}

impl Spot {
    fn read<T: Packable>(self, pages: &[Page]) -> T {
        let (page, start) = (&pages[self.page as usize], usize::from(self.start));
        let end =
            if self.length == u16::MAX { page.size } else { start + usize::from(self.length) };
        page.item(start..end)
    }
}
