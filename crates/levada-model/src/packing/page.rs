//! Items encoded one after another.

use super::{Kept, Room};
use crate::{Arg, Meta, Place};
use serde::{Deserialize, Serialize};
use std::borrow::Borrow;
use std::marker::PhantomData;
use std::ops::Range;

/// The encoding lasts only as long as the process.
pub trait Packable: Sized {
    fn pack(&self, packer: &mut Packer);
    fn unpack(unpacker: &mut Unpacker) -> Self;
}

/// What a page's items refer to by position.
#[derive(Default)]
pub(super) struct Aside {
    pub places: Vec<Place>,
    pub args: Vec<Arg>,
}

/// Writes one item.
pub struct Packer<'a> {
    bytes: &'a mut Vec<u8>,
    pub(super) aside: &'a mut Aside,
    pub(super) room: &'a Room,
    /// An activation and its documents mostly have the same.
    pub(super) last_meta: Meta,
}

/// Reads one item.
pub struct Unpacker<'a> {
    bytes: &'a [u8],
    pub(super) aside: &'a Aside,
    pub(super) last_meta: Meta,
}

impl Packer<'_> {
    pub fn put(&mut self, plain: &(impl Serialize + ?Sized)) {
        let extended = postcard::to_extend(plain, std::mem::take(self.bytes));
        *self.bytes = extended.expect("plain values can be encoded");
    }

    /// `mark` says which variant of an enum holds the item.
    pub fn put_marked(&mut self, mark: u8, item: &impl Packable) {
        self.bytes.push(mark);
        item.pack(self);
    }

    pub fn put_all<T: Packable>(&mut self, items: &[T]) {
        self.put(&items.len());
        items.iter().for_each(|item| item.pack(self));
    }
}

impl<'a> Unpacker<'a> {
    pub fn take<T: Deserialize<'a>>(&mut self) -> T {
        let (plain, rest) =
            postcard::take_from_bytes(self.bytes).expect("a page holds what was put in it");
        self.bytes = rest;
        plain
    }

    pub fn item<T: Packable>(&mut self) -> T {
        T::unpack(self)
    }

    pub fn take_all<T: Packable, C: FromIterator<T>>(&mut self) -> C {
        (0..self.take::<usize>()).map(|_| T::unpack(self)).collect()
    }
}

#[derive(Default)]
pub(super) struct Page {
    /// Until it is sealed.
    open: Vec<u8>,
    sealed: Option<Box<dyn Kept>>,
    aside: Aside,
    pub size: usize,
    pub count: usize,
}

/// Adds an item to the last page, or to a new one. Returns where in that page it lies.
pub(super) fn append(pages: &mut Vec<Page>, item: &impl Packable, room: &Room) -> Range<usize> {
    let page = match pages.last_mut() {
        Some(page) if page.sealed.is_none() => page,
        _ => pages.push_mut(Page::default()),
    };
    let (bytes, aside) = (&mut page.open, &mut page.aside);
    item.pack(&mut Packer { bytes, aside, room, last_meta: Meta::default() });
    let range = page.size..page.open.len();
    (page.size, page.count) = (range.end, page.count + 1);
    if page.size >= room.page_bytes.into() {
        page.seal(room);
    }
    range
}

impl Page {
    pub fn seal(&mut self, room: &Room) {
        self.aside.places.shrink_to_fit();
        self.sealed.get_or_insert_with(|| {
            let bytes = std::mem::take(&mut self.open).as_slice().to_vec();
            match &room.spill {
                Some(spill) => spill.keep(bytes),
                None => Box::new(bytes),
            }
        });
    }

    fn read(&self, range: Range<usize>) -> Vec<u8> {
        self.sealed.as_deref().unwrap_or(&self.open).read(range)
    }

    /// The item at the start of this range.
    pub fn item<T: Packable>(&self, range: Range<usize>) -> T {
        self.unpack(&self.read(range)).0
    }

    /// Also says how many bytes are left.
    fn unpack<T: Packable>(&self, bytes: &[u8]) -> (T, usize) {
        let mut unpacker = Unpacker { bytes, aside: &self.aside, last_meta: Meta::default() };
        (T::unpack(&mut unpacker), unpacker.bytes.len())
    }
}

/// Those of a page that is owned or borrowed, each unpacked when it is reached.
pub(super) struct Items<P, T> {
    page: P,
    bytes: Vec<u8>,
    bytes_left: usize,
    items: PhantomData<fn() -> T>,
}

impl<P: Borrow<Page>, T> Items<P, T> {
    pub fn of(page: P) -> Self {
        let bytes = page.borrow().read(0..page.borrow().size);
        Self { page, bytes_left: bytes.len(), bytes, items: PhantomData }
    }
}

impl<P: Borrow<Page>, T: Packable> Iterator for Items<P, T> {
    type Item = T;

    fn next(&mut self) -> Option<T> {
        let rest = &self.bytes[self.bytes.len() - self.bytes_left..];
        let (item, left) = (!rest.is_empty()).then(|| self.page.borrow().unpack(rest))?;
        self.bytes_left = left;
        Some(item)
    }
}
