//! How what waits in a node is packed.

use super::{Firing, Holding, Offer};
use crate::token::{Gap, Hole, Token};
use levada_model::packing::{Packable, Packer, Unpacker};

impl Packable for Gap {
    fn pack(&self, packer: &mut Packer) {
        match self {
            Gap::Skipped => packer.put(&b's'),
            Gap::Failed(culprits) => packer.put(&(b'f', culprits)),
            Gap::Left => packer.put(&b'l'),
        }
    }

    fn unpack(unpacker: &mut Unpacker) -> Self {
        match unpacker.take() {
            b's' => Gap::Skipped,
            b'f' => Gap::Failed(unpacker.take()),
            _ => Gap::Left,
        }
    }
}

impl Packable for Token {
    fn pack(&self, packer: &mut Packer) {
        packer.put(&self.gap().is_some());
        match self {
            Token::Document(document) => document.pack(packer),
            Token::Hole(hole) => {
                hole.key.pack(packer);
                hole.meta.pack(packer);
                hole.gap.pack(packer);
            }
        }
    }

    fn unpack(unpacker: &mut Unpacker) -> Self {
        if !unpacker.take::<bool>() {
            return Token::Document(unpacker.item());
        }
        Hole { key: unpacker.item(), meta: unpacker.item(), gap: unpacker.item() }.into()
    }
}

impl Packable for Holding {
    fn pack(&self, packer: &mut Packer) {
        match self {
            Holding::Arg(arg) => packer.put_marked(b'a', arg),
            Holding::Gap(gap) => packer.put_marked(b'g', gap),
            Holding::Fault(why) => packer.put(&(b'f', why)),
        }
    }

    fn unpack(unpacker: &mut Unpacker) -> Self {
        match unpacker.take() {
            b'a' => Holding::Arg(unpacker.item()),
            b'g' => Holding::Gap(unpacker.item()),
            _ => Holding::Fault(unpacker.take()),
        }
    }
}

impl Packable for Offer {
    fn pack(&self, packer: &mut Packer) {
        self.key.pack(packer);
        self.meta.pack(packer);
        self.holding.pack(packer);
    }

    fn unpack(unpacker: &mut Unpacker) -> Self {
        Offer { key: unpacker.item(), meta: unpacker.item(), holding: unpacker.item() }
    }
}

impl Packable for Firing {
    fn pack(&self, packer: &mut Packer) {
        match self {
            Firing::Call(call) => packer.put_marked(b'c', call),
            Firing::Instance(instance) => packer.put_marked(b'i', instance),
            Firing::Gap(call, gap) => {
                packer.put_marked(b'g', call);
                gap.pack(packer);
            }
            Firing::Refused(call, why) => {
                packer.put_marked(b'r', call);
                packer.put(why);
            }
            Firing::Unmatched(binding, calls) => {
                packer.put(&(b'u', binding));
                packer.put_all(calls);
            }
        }
    }

    fn unpack(unpacker: &mut Unpacker) -> Self {
        match unpacker.take() {
            b'c' => Firing::Call(unpacker.item()),
            b'i' => Firing::Instance(unpacker.item()),
            b'g' => Firing::Gap(unpacker.item(), unpacker.item()),
            b'r' => Firing::Refused(unpacker.item(), unpacker.take()),
            _ => Firing::Unmatched(unpacker.take(), unpacker.take_all()),
        }
    }
}
