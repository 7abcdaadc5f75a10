//! The filter protocol, as `docs/filters.md` describes it. Both of its ends use this module; the
//! author of a filter has no need of it.

mod frame;
mod messages;

pub use frame::{Frame, MAX_FRAME_BYTES};
pub use messages::*;

pub const VERSION: u32 = 1;

/// The filter reads requests from this descriptor.
pub const REQUESTS: i32 = 3;
/// The filter writes replies to this descriptor.
pub const REPLIES: i32 = 4;
/// The reading end of the pipe that takes the filter's prints. It may be watched, but not read.
pub const PRINTS: i32 = 5;

/// A larger document goes as a file.
pub const INLINE_BYTES: usize = 1 << 20;
/// A sender ends a frame once it holds about this much.
pub const FRAME_BYTES: usize = 4 << 20;

const MARK_START: &[u8] = b"\0LVDA";
pub const MARK_BYTES: usize = MARK_START.len() + 10;

/// In the log, says that what was printed since the last mark belongs to this call of the request.
pub fn mark(call: usize) -> Vec<u8> {
    [MARK_START, format!("{call:010}").as_bytes()].concat()
}

/// The call that is named by a mark at the start of `text`.
pub fn read_mark(text: &[u8]) -> Option<usize> {
    str::from_utf8(text.get(..MARK_BYTES)?.strip_prefix(MARK_START)?).ok()?.parse().ok()
}
