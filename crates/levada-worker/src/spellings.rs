//! The forms in which programs print a secret without meaning to.

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use std::collections::BTreeSet;

/// A shorter part of a secret, or of its Base64, would be found in any text.
const SHORTEST_PART: usize = 8;

/// The longest first.
pub fn of_all<'a>(secrets: impl Iterator<Item = &'a Vec<u8>>) -> Vec<Vec<u8>> {
    let mut all = BTreeSet::new();
    for secret in secrets {
        // One that was read from a file ends in a newline, which programs take off.
        for whole in [secret, secret.trim_ascii()] {
            all.insert(whole.to_vec());
            all.extend(str::from_utf8(whole).into_iter().flat_map(escapes).map(String::into_bytes));
            all.extend(in_base64(whole).filter(|part| part.len() >= SHORTEST_PART));
        }
        let lines = secret.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii);
        all.extend(lines.filter(|line| line.len() >= SHORTEST_PART).map(<[u8]>::to_vec));
    }
    let mut all = Vec::from_iter(all.into_iter().filter(|spelling| !spelling.is_empty()));
    all.sort_by_key(|spelling| std::cmp::Reverse(spelling.len()));
    all
}

/// As in the literals of Python, Rust and JSON, in the trace of a shell, and in addresses.
fn escapes(text: &str) -> Vec<String> {
    let beyond_ascii: [fn(char) -> String; 4] = [
        String::from,
        |it| it.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect(),
        |it| it.to_string().bytes().map(|byte| format!("\\x{byte:02x}")).collect(),
        |it| it.to_string().bytes().map(|byte| format!("\\{byte:03o}")).collect(),
    ];
    let literal = |quote: char, other: fn(char) -> String| {
        let spell = |letter: char| match letter {
            '\\' | '\n' | '\r' | '\t' => letter.escape_default().to_string(),
            _ if letter == quote => format!("\\{quote}"),
            ' '..='~' => letter.to_string(),
            _ => other(letter),
        };
        String::from_iter(text.chars().map(spell))
    };
    let in_address = |kept: &[u8]| {
        let spell = |byte: u8| match byte.is_ascii_alphanumeric() || kept.contains(&byte) {
            true => char::from(byte).to_string(),
            false => format!("%{byte:02X}"),
        };
        String::from_iter(text.bytes().map(spell))
    };
    let literals = ['\'', '"'].into_iter().flat_map(|it| beyond_ascii.map(|how| literal(it, how)));
    let (strict, path) = (in_address(b"-._~"), in_address(b"-._~/"));
    literals
        .chain([text.replace('\'', r"'\''"), strict.replace("%20", "+"), strict, path])
        .collect()
}

/// For each of the three places in a group at which it may start, the letters that it alone decides.
fn in_base64(secret: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    (0..3).filter_map(move |before: usize| {
        let text = STANDARD_NO_PAD.encode([&[0; 2][..before], secret].concat());
        let own = (before * 8).div_ceil(6)..(before + secret.len()) * 8 / 6;
        Some(text.as_bytes().get(own)?.to_vec())
    })
}
