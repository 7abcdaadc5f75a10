//! Every call that Levada makes to one operating system in particular. A port adds a sibling of
//! `linux` with the same exports.

#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "linux")]
pub use linux::*;
