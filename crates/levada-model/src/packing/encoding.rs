//! How documents, and what holds them, are packed.

use super::{Packable, Packer, Unpacker};
use crate::{Activation, Arg, Collection, Content, Document, Key, Meta, Place};
use serde_json::Value;
use std::sync::Arc;

impl Packable for Key {
    fn pack(&self, packer: &mut Packer) {
        packer.put(self.as_str());
    }

    fn unpack(unpacker: &mut Unpacker) -> Self {
        Key::new(unpacker.take::<&str>())
    }
}

impl<A: Packable, B: Packable> Packable for (A, B) {
    fn pack(&self, packer: &mut Packer) {
        self.0.pack(packer);
        self.1.pack(packer);
    }

    fn unpack(unpacker: &mut Unpacker) -> Self {
        (A::unpack(unpacker), B::unpack(unpacker))
    }
}

impl Packable for Meta {
    fn pack(&self, packer: &mut Packer) {
        if *self == packer.last_meta {
            return packer.put(&None::<usize>);
        }
        packer.put(&Some(self.iter().count()));
        for (name, value) in self.iter() {
            match value {
                Value::String(text) => packer.put(&(name, true, text)),
                other => packer.put(&(name, false, other.to_string())),
            }
        }
        packer.last_meta = self.clone();
    }

    fn unpack(unpacker: &mut Unpacker) -> Self {
        if let Some(count) = unpacker.take::<Option<usize>>() {
            let field = |_| match unpacker.take::<(String, bool, &str)>() {
                (name, true, text) => (name, Value::from(text)),
                (name, false, json) => (name, json.parse().expect("it was written as JSON")),
            };
            unpacker.last_meta = (0..count).map(field).collect();
        }
        unpacker.last_meta.clone()
    }
}

/// The lines of a file, or the outputs of a batch, share one entry beside the page.
impl Packable for Place {
    fn pack(&self, packer: &mut Packer) {
        let places = &mut packer.aside.places;
        let (is_like_last, offset) = match (self, places.last()) {
            (Place::Inline(_) | Place::Packed { .. } | Place::Object | Place::Lost, _) => {
                return packer.put(&(None::<(usize, u64)>, self));
            }
            (Place::Source { file, offset }, Some(Place::Source { file: last, .. })) => {
                (Arc::ptr_eq(file, last), *offset)
            }
            (Place::Passing { hold, offset }, Some(Place::Passing { hold: last, .. })) => {
                (hold == last, *offset)
            }
            (Place::Source { offset, .. } | Place::Passing { offset, .. }, _) => (false, *offset),
            (Place::Tree(_) | Place::Dropped(_), _) => (false, 0),
        };
        if !is_like_last {
            places.push(self.clone());
        }
        let position = places.len() - 1;
        packer.put(&Some((position, offset)));
    }

    fn unpack(unpacker: &mut Unpacker) -> Self {
        let Some((position, own)) = unpacker.take::<Option<(usize, u64)>>() else {
            return unpacker.take();
        };
        let mut place = unpacker.aside.places[position].clone();
        if let Place::Source { offset, .. } | Place::Passing { offset, .. } = &mut place {
            *offset = own;
        }
        place
    }
}

impl Packable for Arc<Document> {
    fn pack(&self, packer: &mut Packer) {
        let Document { key, meta, extension, content, is_value, stream, round } = &**self;
        if packer.room.pins_unstored && (content.is_passing() || content.is_dropped()) {
            return put_aside(Arg::Document(self.clone()), packer);
        }
        let Content { digest, size, executable, place } = content;
        packer.put(&(None::<usize>, extension, digest, size, executable, is_value, stream, round));
        key.pack(packer);
        place.pack(packer);
        if packer.room.drops_meta { Meta::default().pack(packer) } else { meta.pack(packer) }
    }

    fn unpack(unpacker: &mut Unpacker) -> Self {
        if let Some(Arg::Document(pinned)) = take_aside(unpacker) {
            return pinned;
        }
        let (extension, digest, size, executable, is_value, stream, round) = unpacker.take();
        let key = Key::unpack(unpacker);
        let content = Content { digest, size, executable, place: Place::unpack(unpacker) };
        let meta = Meta::unpack(unpacker);
        Arc::new(Document { key, meta, extension, content, is_value, stream, round })
    }
}

impl Packable for Arc<Collection> {
    fn pack(&self, packer: &mut Packer) {
        let Some(members) = self.members.as_loose() else {
            return put_aside(Arg::Collection(self.clone()), packer);
        };
        packer.put(&(None::<usize>, self.digest, self.size));
        packer.put_all(members);
    }

    fn unpack(unpacker: &mut Unpacker) -> Self {
        if let Some(Arg::Collection(packed)) = take_aside(unpacker) {
            return packed;
        }
        let (digest, size) = unpacker.take();
        Arc::new(Collection { members: unpacker.take_all(), digest, size })
    }
}

fn put_aside(arg: Arg, packer: &mut Packer) {
    packer.put(&Some(packer.aside.args.len()));
    packer.aside.args.push(arg);
}

fn take_aside(unpacker: &mut Unpacker) -> Option<Arg> {
    unpacker.take::<Option<usize>>().map(|position| unpacker.aside.args[position].clone())
}

impl Packable for Arg {
    fn pack(&self, packer: &mut Packer) {
        match self {
            Arg::Document(document) => packer.put_marked(b'd', document),
            Arg::Collection(collection) => packer.put_marked(b'c', collection),
            Arg::Missing => packer.put(&b'-'),
        }
    }

    fn unpack(unpacker: &mut Unpacker) -> Self {
        match unpacker.take() {
            b'd' => Arg::Document(unpacker.item()),
            b'c' => Arg::Collection(unpacker.item()),
            _ => Arg::Missing,
        }
    }
}

impl Packable for Activation {
    fn pack(&self, packer: &mut Packer) {
        let Activation { key, meta, args, feed, fingerprint } = self;
        key.pack(packer);
        meta.pack(packer);
        packer.put_all(args);
        packer.put_all(feed);
        packer.put(fingerprint);
    }

    fn unpack(unpacker: &mut Unpacker) -> Self {
        Activation {
            key: Key::unpack(unpacker),
            meta: Meta::unpack(unpacker),
            args: unpacker.take_all(),
            feed: unpacker.take_all(),
            fingerprint: unpacker.take(),
        }
    }
}
