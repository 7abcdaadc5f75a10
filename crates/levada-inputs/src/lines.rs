//! Where the lines of a text file lie.

use anyhow::{Result, ensure};
use std::io::Read;
use std::ops::ControlFlow;
use std::path::Path;

pub const MAX_LINE_BYTES: usize = 256 << 20;
const CHUNK_BYTES: usize = 128 << 10;
const UTF8_MARK: &[u8] = b"\xEF\xBB\xBF";

pub struct Line<'a> {
    /// From 1.
    pub number: u64,
    pub offset: u64,
    pub bytes: &'a [u8],
}

/// Calls `each` with the lines in order, as many at a time as were read together.
///
/// A line is given less its `\n` or `\r\n`, and the first less a byte-order mark.
/// Memory follows the longest line.
pub fn with_lines(
    file: &mut impl Read,
    each: impl FnMut(Vec<Line>) -> ControlFlow<()>,
) -> Result<()> {
    scan(file, CHUNK_BYTES, MAX_LINE_BYTES, each)
}

/// Tells which lines of this file are documents: all, but in JSON Lines a blank one is only spacing.
pub fn line_filter(path: &Path) -> impl Fn(&[u8]) -> bool + use<> {
    let extension = path.extension().unwrap_or_default();
    let is_json =
        ["jsonl", "ndjson", "json"].iter().any(|json| extension.eq_ignore_ascii_case(json));
    move |line| !(is_json && line.iter().all(u8::is_ascii_whitespace))
}

fn scan(
    file: &mut impl Read,
    chunk: usize,
    limit: usize,
    mut each: impl FnMut(Vec<Line>) -> ControlFlow<()>,
) -> Result<()> {
    let mut buffer = Vec::with_capacity(chunk);
    file.take(4).read_to_end(&mut buffer)?;
    ensure!(
        !matches!(buffer[..], [0xFF, 0xFE, ..] | [0xFE, 0xFF, ..] | [0, 0, 0xFE, 0xFF]),
        "the file is UTF-16 or UTF-32 text, and lines are read as UTF-8; save it as UTF-8"
    );
    let mut start = if buffer.starts_with(UTF8_MARK) { UTF8_MARK.len() } else { 0 };
    let (mut number, mut buffer_offset, mut searched) = (1, 0, 0);
    let check_length = |length: usize, number: u64| {
        ensure!(
            length <= limit,
            "line {number} is longer than the limit of {} MiB; give the file as one document",
            limit >> 20
        );
        Ok(())
    };
    loop {
        let ended = file.take(chunk as u64).read_to_end(&mut buffer)? < chunk;
        if ended && buffer[start..].last().is_some_and(|&last| last != b'\n') {
            buffer.push(b'\n');
        }
        let mut lines = Vec::new();
        for end in memchr::memchr_iter(b'\n', &buffer[searched..]).map(|at| searched + at) {
            let bytes = without_return(&buffer[start..end]);
            check_length(bytes.len(), number)?;
            lines.push(Line { number, offset: buffer_offset + start as u64, bytes });
            (number, start) = (number + 1, end + 1);
        }
        if each(lines).is_break() || ended {
            return Ok(());
        }
        buffer.drain(..start);
        check_length(without_return(&buffer).len(), number)?;
        (buffer_offset, start, searched) = (buffer_offset + start as u64, 0, buffer.len());
    }
}

fn without_return(line: &[u8]) -> &[u8] {
    line.strip_suffix(b"\r").unwrap_or(line)
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    fn lines(text: &[u8], chunk: usize, limit: usize) -> Result<Vec<(u64, String)>> {
        let mut found = Vec::new();
        scan(&mut &*text, chunk, limit, |lines| {
            for Line { number, offset, bytes } in lines {
                assert_eq!(&text[offset as usize..][..bytes.len()], bytes);
                found.push((number, String::from_utf8(bytes.to_vec()).unwrap()));
            }
            ControlFlow::Continue(())
        })?;
        Ok(found)
    }

    #[test]
    fn endings_and_marks_are_left_off() {
        let found = lines(b"\xEF\xBB\xBFa\r\n\r\n \n b ", 64, 64).unwrap();
        assert_eq!(found, [(1, "a".into()), (2, "".into()), (3, " ".into()), (4, " b ".into())]);
    }

    #[test]
    fn utf16_is_refused() {
        assert!(lines(b"\xFF\xFEa\0\n\0", 64, 64).unwrap_err().to_string().contains("UTF-16"));
    }

    #[test]
    fn an_endless_line_is_refused() {
        assert!(lines(b"a\n12345678\r\n", 1, 8).is_ok());
        let mut endless = b"a\n".chain(std::io::repeat(b'x'));
        let error = scan(&mut endless, 4, 8, |_| ControlFlow::Continue(())).unwrap_err();
        assert!(error.to_string().starts_with("line 2 is longer"));
    }

    #[test]
    fn the_caller_can_stop() {
        let mut calls = 0;
        let stop = |_: Vec<Line>| {
            calls += 1;
            ControlFlow::Break(())
        };
        scan(&mut &b"a\nb\nc\nd\ne\n"[..], 1, 8, stop).unwrap();
        assert_eq!(calls, 1);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn chunks_do_not_matter(text in "(a|é| |\n|\r\n){0,30}", mark: bool, chunk in 1..9usize) {
            let expected: Vec<_> = (1..).zip(text.lines().map(String::from)).collect();
            let saved = [if mark { UTF8_MARK } else { b"" }, text.as_bytes()].concat();
            prop_assert_eq!(lines(&saved, chunk, 99).unwrap(), expected);
        }
    }
}
