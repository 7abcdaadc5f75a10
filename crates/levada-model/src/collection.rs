//! The documents that an `all` or `group` binding has gathered.

use crate::packing::Pile;
use crate::{Digest, Document, Key};
use serde::de::{SeqAccess, Visitor};
use serde::ser::SerializeSeq;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use std::sync::{Arc, OnceLock};

#[derive(Debug, Serialize, Deserialize)]
pub struct Collection {
    pub members: Members,
    /// Covers as much of the members as the step that takes them can see.
    pub digest: Digest,
    pub size: u64,
}

/// In key order. What each of a million activations may ask of them is found only once.
pub struct Members {
    pile: Pile<Arc<Document>>,
    keys: OnceLock<Vec<Key>>,
    has_dropped: OnceLock<bool>,
}

impl Members {
    pub fn has_key(&self, key: &Key) -> bool {
        let keys = self.keys.get_or_init(|| self.iter().map(|it| it.key.clone()).collect());
        keys.binary_search(key).is_ok()
    }

    pub fn has_dropped(&self) -> bool {
        *self.has_dropped.get_or_init(|| self.iter().any(|it| it.content.is_dropped()))
    }

    /// The same, with each member replaced.
    pub fn try_map<E>(
        &self,
        mut map: impl FnMut(&Arc<Document>) -> Result<Arc<Document>, E>,
    ) -> Result<Self, E> {
        let mut mapped = Pile::new(self.room().clone());
        self.iter().try_for_each(|member| map(&member).map(|member| mapped.push(member)))?;
        Ok(mapped.into())
    }
}

impl std::ops::Deref for Members {
    type Target = Pile<Arc<Document>>;

    fn deref(&self) -> &Self::Target {
        &self.pile
    }
}

impl From<Pile<Arc<Document>>> for Members {
    fn from(mut pile: Pile<Arc<Document>>) -> Self {
        pile.seal();
        Self { pile, keys: OnceLock::new(), has_dropped: OnceLock::new() }
    }
}

impl FromIterator<Arc<Document>> for Members {
    fn from_iter<I: IntoIterator<Item = Arc<Document>>>(members: I) -> Self {
        Pile::from_iter(members).into()
    }
}

impl std::fmt::Debug for Members {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}

impl Serialize for Members {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut list = serializer.serialize_seq(Some(self.len()))?;
        self.iter().try_for_each(|member| list.serialize_element(&member))?;
        list.end()
    }
}

impl<'de> Deserialize<'de> for Members {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(Packer)
    }
}

/// Packs each member as it comes, since unpacked they take several times the memory.
struct Packer;

impl<'de> Visitor<'de> for Packer {
    type Value = Members;

    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("a list of documents")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Members, A::Error> {
        std::iter::from_fn(|| list.next_element::<Arc<Document>>().transpose()).collect()
    }
}
