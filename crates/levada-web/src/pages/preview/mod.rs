//! Telling what a document holds, from its name and a bounded part of its bytes.

mod array;
mod stored;
mod table;

pub use stored::Stored;

use anyhow::Result;
use array::Array;
use levada_inspect::text;
use levada_model::TreeEntry;
use serde::Serialize;
use std::io::Read;
use utoipa::ToSchema;

const HEAD_BYTES: usize = 128 << 10;
/// A browser would have to hold it, and far more when it is decoded.
const MOST_PICTURE_BYTES: u64 = 64 << 20;
const MOST_FILES: usize = 1000;

#[derive(Debug, PartialEq, Serialize, ToSchema)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum Preview {
    /// The endpoint `picture` has it.
    Picture {
        note: Option<String>,
    },
    Text {
        text: String,
        note: Option<String>,
    },
    Table {
        columns: Vec<String>,
        rows: Vec<Vec<String>>,
        note: Option<String>,
    },
    Directory {
        files: Vec<DirectoryEntry>,
        note: Option<String>,
    },
    None {
        note: String,
    },
}

#[derive(Debug, PartialEq, Serialize, ToSchema)]
pub struct DirectoryEntry {
    path: String,
    /// An empty folder has none.
    size: Option<u64>,
}

pub enum Picture {
    /// In the format of this extension, which browsers read.
    Native(&'static str),
    Array(Array),
}

const SIGNATURES: [(&str, usize, &[u8]); 6] = [
    ("png", 0, b"\x89PNG\r\n"),
    ("jpg", 0, b"\xff\xd8\xff"),
    ("gif", 0, b"GIF87a"),
    ("gif", 0, b"GIF89a"),
    ("webp", 8, b"WEBPVP8"),
    ("avif", 4, b"ftypavif"),
];

fn extension(name: &str) -> String {
    name.rsplit_once('.').map_or("", |(_, extension)| extension).to_ascii_lowercase()
}

pub fn may_be_picture(name: &str) -> bool {
    crate::data::media_type(name).is_some_and(|it| it.starts_with("image/"))
        || extension(name) == "npy"
}

impl Picture {
    pub fn of(name: &str, stored: &Stored) -> Result<Option<Self>> {
        if let Some(array) = Array::of(stored)? {
            return Ok(array.is_picture().then_some(Self::Array(array)));
        }
        let head = stored.read(0, 16)?;
        let has = |at: usize, mark| head.get(at..).is_some_and(|rest| rest.starts_with(mark));
        let by_bytes = SIGNATURES.into_iter().find(|&(_, at, mark)| has(at, mark)).map(|it| it.0);
        let by_name = ["svg", "bmp"].into_iter().find(|known| *known == extension(name));
        Ok(by_bytes.or(by_name).filter(|_| stored.size <= MOST_PICTURE_BYTES).map(Self::Native))
    }
}

pub fn of_directory(entries: &[TreeEntry]) -> Preview {
    let entry = |TreeEntry { path, file }: &TreeEntry| DirectoryEntry {
        path: path.clone(),
        size: file.as_ref().map(|file| file.size),
    };
    let note = format!("The first {MOST_FILES} of {}", text::count(entries.len() as u64, "file"));
    let files = entries.iter().take(MOST_FILES).map(entry).collect();
    Preview::Directory { files, note: (entries.len() > MOST_FILES).then_some(note) }
}

pub fn of_file(name: &str, stored: &Stored) -> Result<Preview> {
    if let Some(array) = Array::of(stored)? {
        return array.preview(stored);
    }
    if Picture::of(name, stored)?.is_some() {
        return Ok(Preview::Picture { note: None });
    }
    let (mut name, mut head) = (name, stored.read(0, HEAD_BYTES)?);
    let mut is_cut = stored.size > head.len() as u64;
    if head.starts_with(b"\x1f\x8b") {
        let mut plain = Vec::new();
        let unpacked = flate2::read::MultiGzDecoder::new(&head[..]).take(HEAD_BYTES as u64);
        // It is given only the start, so it may well fail after that.
        is_cut |= { unpacked }.read_to_end(&mut plain).is_err() || plain.len() == HEAD_BYTES;
        (name, head) = (name.rsplit_once('.').map_or(name, |(rest, _)| rest), plain);
    }
    let Some(text) = as_text(&head) else {
        let note = match may_be_picture(name) && stored.size > MOST_PICTURE_BYTES {
            true => format!("A picture of over {} is not shown.", text::size(MOST_PICTURE_BYTES)),
            false => "It is not text, a NumPy array or a picture that browsers can show.".into(),
        };
        return Ok(Preview::None { note });
    };
    Ok(of_text(&extension(name), &text, is_cut))
}

fn as_text(bytes: &[u8]) -> Option<String> {
    let text = encoding_rs::UTF_8.decode(bytes).0;
    let controls = text.chars().filter(|c| c.is_control() && !"\t\n\r\x1b".contains(*c)).count();
    (!text.contains('\0') && controls <= text.len() / 50).then(|| text.into_owned())
}

fn of_text(extension: &str, text: &str, is_cut: bool) -> Preview {
    let lines = if is_cut { text.rsplit_once('\n').map_or(text, |(whole, _)| whole) } else { text };
    let json = (extension == "json").then(|| serde_json::from_str(text).ok()).flatten();
    let table = match (extension, &json) {
        ("csv", _) => table::delimited(lines, b',', is_cut),
        ("tsv" | "tab", _) => table::delimited(lines, b'\t', is_cut),
        ("jsonl" | "ndjson", _) => table::json_lines(lines, is_cut),
        (_, Some(serde_json::Value::Array(items))) => table::objects(items, false),
        _ => None,
    };
    table.unwrap_or_else(|| {
        // Only what is on one line, since reading it may round numbers.
        let spread = json.filter(|_| !text.trim().contains('\n')).map(|json| format!("{json:#}"));
        let note = is_cut.then(|| "Only the start is shown.".into());
        Preview::Text { text: text::lines(spread.as_deref().unwrap_or(lines)), note }
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    fn header() -> impl Strategy<Value = Vec<u8>> {
        let side = "(0|1|3|17|40|4294967297|18446744073709551615)";
        let text = format!(
            r"\{{'descr': '[<>|][biufcU][012348]', 'fortran_order': (True|False), 'shape': \(({side}, ){{0,4}}\), \}}"
        );
        proptest::string::string_regex(&text).unwrap().prop_map(|text| {
            [b"\x93NUMPY\x01\0", &(text.len() as u16).to_le_bytes()[..], text.as_bytes()].concat()
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_bytes_have_a_preview(
            name in "a\\.(csv|tsv|json|jsonl|npy|csv\\.gz)",
            start in prop_oneof![header(), "[\\[{\",;\t\na1:}\\]]{0,20}".prop_map(Vec::from)],
            rest in prop::collection::vec(any::<u8>(), 0..4000),
        ) {
            for bytes in [[start.clone(), rest].concat(), start] {
                let stored = Stored::from(bytes);
                of_file(&name, &stored).unwrap();
                if let Some(Picture::Array(array)) = Picture::of(&name, &stored).unwrap() {
                    prop_assert!(array.png(&stored, 20).unwrap().starts_with(b"\x89PNG"));
                }
            }
        }
    }
}
