//! Between paths and the IRIs that File and Directory objects have.

use levada_model::paths;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use std::path::{Path, PathBuf};

const ESCAPED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_').remove(b'~');
/// Begins the location of what a document holds.
pub const HELD: &str = "levada:///";

pub fn encode(path: &str) -> String {
    utf8_percent_encode(path, ESCAPED).to_string()
}

pub fn decode(location: &str) -> String {
    percent_decode_str(location).decode_utf8_lossy().into_owned()
}

pub fn of_path(path: &Path) -> String {
    format!("file://{}", encode(&path.to_string_lossy()))
}

pub fn to_path(location: &str) -> Option<PathBuf> {
    let path = location.strip_prefix("file://")?;
    Some(paths::plain(Path::new(&decode(path.strip_prefix("localhost").unwrap_or(path)))))
}

/// `None` if it has another scheme than `file:`.
pub fn resolve(reference: &str, base: &Path) -> Option<PathBuf> {
    match reference.contains("://") {
        true => to_path(reference),
        false => Some(paths::plain(&base.join(decode(reference)))),
    }
}

pub fn last_part(location: &str) -> String {
    decode(location.trim_end_matches('/').rsplit('/').next().unwrap_or_default())
}
