//! Many CWL documents indent the later lines of `[…]`, `{…}` or a quoted text less than YAML asks,
//! since other runners accept that. Spaces mean nothing there, so adding some changes no value.

use saphyr_parser::Parser;

/// Each repair reads the text again. This bounds the bytes that are read in all.
const EFFORT: usize = 64 << 20;

/// The same lines as valid YAML, if indenting some of them is all that it takes.
pub fn repaired(original: &str) -> Option<String> {
    let indentation = |line: &str| line.len() - line.trim_start_matches([' ', '-']).len();
    let padding = " ".repeat(original.lines().map(indentation).max()?.min(200) + 2);
    let (mut text, mut effort) = (original.to_owned(), 0);
    while effort < EFFORT {
        effort += text.len() + 4096;
        let Some(error) = Parser::new_from_str(&text).find_map(Result::err) else {
            return (text != original).then_some(text);
        };
        let (at, _) = text.char_indices().nth(error.marker().index())?;
        match error.info() {
            "invalid indentation" | "invalid indentation in flow construct" => {
                text.insert_str(at, &padding)
            }
            "invalid indentation in quoted scalar" => {
                let quoted = at..at + quoted_length(&text.as_bytes()[at..])?;
                let indented = text[quoted.clone()].replace('\n', &format!("\n{padding}"));
                text.replace_range(quoted, &indented);
            }
            _ => return None,
        }
    }
    None
}

fn quoted_length(bytes: &[u8]) -> Option<usize> {
    let mut at = 1;
    loop {
        match (bytes[0], *bytes.get(at)?, bytes.get(at + 1)) {
            (b'"', b'\\', _) | (b'\'', b'\'', Some(b'\'')) => at += 2,
            (quote @ (b'"' | b'\''), byte, _) if byte == quote => return Some(at),
            _ => at += 1,
        }
    }
}
