//! Template fields in a command, which Levada does not fill in.

use std::ops::Range;

/// Finds a `{input}` as other engines have it. Quotes, comments and here-documents may hold any
/// language, so they are left alone.
pub fn template_field(text: &str, given: &dyn Fn(&str) -> bool) -> Option<Range<usize>> {
    const TEMPLATE_NAMES: [&str; 6] = ["input", "output", "params", "wildcards", "threads", "key"];
    let mut chars = text.char_indices();
    let (mut closer, mut previous) = (None, ' ');
    while let Some((at, c)) = chars.next() {
        match (closer, c) {
            (None | Some('"'), '\\') => drop(chars.next()),
            (Some(end), _) if c == end => closer = None,
            (Some(_), _) => {}
            (None, '\'' | '"') => closer = Some(c),
            (None, '#') if previous.is_whitespace() => closer = Some('\n'),
            (None, '<') if previous == '<' => return None,
            (None, '{') if previous != '$' => {
                let rest = &text[at + 1..];
                let length = rest.find(|c: char| !c.is_alphanumeric() && !"_.[]".contains(c))?;
                let name = rest[..length].split(['.', '[']).next()?;
                let is_brace_list = rest[..length].contains("..");
                let is_known = TEMPLATE_NAMES.contains(&name) || given(name);
                if is_known && !is_brace_list && rest[length..].starts_with('}') {
                    return Some(at..at + length + 2);
                }
            }
            _ => {}
        }
        previous = c;
    }
    None
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_bare_template_fields_are_found() {
        let found = |text: &'static str| {
            super::template_field(text, &|name| name == "image").map(|range| &text[range])
        };
        assert_eq!(found("sort {input[0]} > x"), Some("{input[0]}"));
        assert_eq!(found("# it's\ncat 'a' {image}"), Some("{image}"));
        for text in [
            "cat ${image} {a,b} {} {other}",
            "awk '{input}' \\{input}",
            "python -c \"print(f'{key}')\"",
            "python <<END\nx = {output}\nEND",
        ] {
            assert_eq!(found(text), None, "{text}");
        }
    }
}
