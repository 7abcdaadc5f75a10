//! Values as people read them.

use levada_model::Key;
use std::borrow::Cow;
use std::fmt::Write;
use std::path::Path;

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

pub use levada_model::clock::text as time;

/// Control characters, and those that reorder the text around them.
fn drives_terminal(c: char) -> bool {
    c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn escape(text: &str, keep: impl Fn(char) -> bool) -> Cow<'_, str> {
    let is_unsafe = |c| drives_terminal(c) && !keep(c);
    if !text.contains(is_unsafe) {
        return text.into();
    }
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        if is_unsafe(c) { escaped.extend(c.escape_default()) } else { escaped.push(c) }
    }
    escaped.into()
}

/// Any text as one harmless line.
pub fn line(text: &str) -> Cow<'_, str> {
    escape(text, |_| false)
}

/// Any text as harmless lines. Colours are dropped, and a carriage return ends a line.
pub fn lines(text: &str) -> String {
    let text = without_colours(text).replace("\r\n", "\n").replace('\r', "\n");
    escape(&text, |c| matches!(c, '\n' | '\t')).into_owned()
}

fn without_colours(text: &str) -> String {
    let mut pieces = text.split("\x1b[");
    let mut plain = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        match piece.trim_start_matches(|c: char| c.is_ascii_digit() || c == ';').strip_prefix('m') {
            Some(rest) => plain += rest,
            None => plain.extend(["\x1b[", piece]),
        }
    }
    plain
}

/// The start of a line, up to so many columns.
pub fn clip(text: &str, columns: usize) -> Cow<'_, str> {
    if text.width() <= columns {
        return text.into();
    }
    let mut used = 1;
    let fits = |c: &char| {
        used += c.width().unwrap_or(0);
        used <= columns
    };
    text.chars().take_while(fits).chain((columns > 0).then_some('…')).collect::<String>().into()
}

pub fn pad(text: &str, columns: usize) -> String {
    format!("{text}{:1$}", "", columns.saturating_sub(text.width()))
}

/// `mask [slide07]`, or `target` for the empty key.
pub fn keyed(name: &str, key: &Key) -> String {
    if key.is_empty() { name.to_owned() } else { format!("{name} [{}]", line(key.as_str())) }
}

pub fn key(key: &Key) -> Cow<'_, str> {
    if key.is_empty() { "''".into() } else { line(key.as_str()) }
}

/// `a, b, c and 4 more`, for a list of `total` items that starts with these.
pub fn some_of<T: AsRef<str>>(items: impl IntoIterator<Item = T>, total: u64) -> String {
    const SHOWN: usize = 8;
    let items: Vec<_> = items.into_iter().take(SHOWN).collect();
    let list = items.iter().map(AsRef::as_ref).collect::<Vec<_>>().join(", ");
    match total.saturating_sub(items.len() as u64) {
        0 => list,
        more => format!("{list} and {} more", number(more)),
    }
}

/// Relative to the current directory, if it lies there.
pub fn relative(path: &Path) -> &Path {
    path.strip_prefix(std::env::current_dir().unwrap_or_default()).unwrap_or(path)
}

pub fn path(path: &Path) -> String {
    line(&relative(path).to_string_lossy()).into_owned()
}

pub fn number(number: u64) -> String {
    match number {
        0..1000 => number.to_string(),
        _ => format!("{},{:03}", self::number(number / 1000), number % 1000),
    }
}

pub fn count(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", number(count), if count == 1 { "" } else { "s" })
}

pub fn size(bytes: u64) -> String {
    let power = bytes.max(1).ilog(1024);
    let unit = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"][power as usize];
    format!("{:.*} {unit}", usize::from(power > 0), bytes as f64 / 1024_f64.powi(power as i32))
}

pub fn seconds(seconds: f64) -> String {
    let whole = seconds as u64;
    match seconds {
        ..0.001 => format!("{:.0} µs", seconds * 1e6),
        ..1.0 => format!("{:.0} ms", seconds * 1e3),
        ..60.0 => format!("{seconds:.1} s"),
        ..3600.0 => format!("{} min {} s", whole / 60, whole % 60),
        _ => format!("{} h {} min", whole / 3600, whole / 60 % 60),
    }
}

/// One word for bash or zsh, with nothing in it that could drive a terminal.
pub fn shell_word(word: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-./:,+@".contains(c);
    if !word.is_empty() && word.chars().all(is_plain) {
        return word.to_owned();
    }
    if !word.contains(drives_terminal) {
        return format!("'{}'", word.replace('\'', r"'\''"));
    }
    let mut quoted = "$'".to_owned();
    for byte in word.bytes() {
        if is_plain(byte.into()) {
            quoted.push(byte.into());
        } else {
            let _ = write!(quoted, r"\x{byte:02x}");
        }
    }
    quoted + "'"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_cannot_reach_the_terminal() {
        assert_eq!(line("a\x1b[2J\n\u{9b}é"), r"a\u{1b}[2J\n\u{9b}é");
        assert_eq!(lines("\x1b[1;31mred\x1b[m\x1b[2J"), r"red\u{1b}[2J");
        assert_eq!(lines("1%\r2%\r\n\tok\x07"), "1%\n2%\n\tok\\u{7}");
    }

    #[test]
    fn clipping_counts_columns() {
        assert_eq!(clip("日本語です", 6), "日本…");
        assert_eq!(clip("abc", 3), "abc");
        assert_eq!(clip("abc", 0), "");
    }

    #[test]
    fn quantities() {
        assert_eq!(number(1_002_030), "1,002,030");
        assert_eq!([size(0), size(1536), size(u64::MAX)], ["0 B", "1.5 KiB", "16.0 EiB"]);
        assert_eq!([seconds(0.012), seconds(61.0)], ["12 ms", "1 min 1 s"]);
    }

    #[test]
    fn bash_reads_back_each_word() {
        for word in ["a/b", "", "it's $(x) `y` \\", "two\nlines é\x1b1", "~", "#"] {
            let script = format!("printf %s {}", shell_word(word));
            let bash = std::process::Command::new("bash").args(["-c", &script]).output().unwrap();
            assert_eq!(bash.stdout, word.as_bytes());
        }
    }
}
