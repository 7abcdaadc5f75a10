//! The values that all parts of Levada share: keys, documents, plans and records.

mod activation;
pub mod advice;
pub mod checkpoint;
pub mod clock;
mod collection;
mod content;
mod digest;
mod document;
pub mod expr;
mod feeders;
pub mod fleet;
mod group_by;
pub mod history;
mod identity;
mod key;
mod meta;
pub mod packing;
pub mod paths;
pub mod plan;
pub mod question;
pub mod record;
pub mod schedule;
mod spellings;

pub use activation::{Activation, Arg, Errand, Report, Task, TaskId};
pub use collection::{Collection, Members};
pub use compact_str::CompactString;
pub use content::{
    CARRIED_BYTES, Content, Hold, INLINE_BYTES, PackId, Place, SourceFile, Stamp, TreeEntry,
};
pub use digest::{Digest, Fingerprint};
pub use document::{Document, MOST_EXTENSION_BYTES, split_extension};
pub use group_by::GroupBy;
pub use identity::{Fact, Identity, MetaSight, Sight};
pub use key::Key;
pub use meta::{Agreement, Meta, column_name, value_text};
pub use plan::{InputId, LoopId, Plan, StepId, StreamId};
pub use spellings::Spellings;
