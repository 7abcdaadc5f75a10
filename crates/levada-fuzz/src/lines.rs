//! `lines:` inputs.

use std::ops::ControlFlow;

/// The lines are those of a plain split, and lie where they are said to.
pub fn check(bytes: &[u8]) -> bool {
    let mut found = Vec::new();
    let result = levada_inputs::with_lines(&mut &*bytes, |lines| {
        for line in lines {
            let there = &bytes[line.offset as usize..][..line.bytes.len()];
            assert_eq!(there, line.bytes);
            found.push((line.number, there));
        }
        ControlFlow::Continue(())
    });
    let pieces =
        bytes.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(bytes).split_inclusive(|&byte| byte == b'\n');
    let pieces = pieces.map(|piece| piece.strip_suffix(b"\n").unwrap_or(piece));
    let lines = (1..).zip(pieces.map(|line| line.strip_suffix(b"\r").unwrap_or(line)));
    let expected = Vec::from_iter(lines);
    assert!(result.is_err() || found == expected);
    result.is_ok()
}

pub fn seeds() -> Vec<Vec<u8>> {
    crate::texts(&["\u{feff}a\r\n\r\n \n b ", "é\n{}\n\n"])
}
