//! The paths that bash makes of one with `{a,b}` and `{1..22}` in it.

/// A longer range is taken for any text.
const LONGEST_RANGE: i64 = 1000;

/// Where there are too many, a pattern stands for them.
pub fn expand(path: &str) -> Vec<String> {
    let listed = replace_braces(path, |inside| Some(as_list(inside)?.unwrap_or("*".into())));
    levada_inputs::expand_braces(&listed)
        .unwrap_or_else(|_| vec![replace_braces(path, |_| Some("*".into()))])
}

fn replace_braces(path: &str, replacement: impl Fn(&str) -> Option<String>) -> String {
    let mut pieces = path.split('{');
    let mut result = String::from(pieces.next().unwrap_or_default());
    for piece in pieces {
        match piece.split_once('}').and_then(|(inside, rest)| Some((replacement(inside)?, rest))) {
            Some((new, rest)) => result.extend([&*new, rest]),
            None => result.extend(["{", piece]),
        }
    }
    result
}

/// None if it is no range, and nothing within if it is too long. A step is ignored, which gives more.
fn as_list(range: &str) -> Option<Option<String>> {
    let mut parts = range.split("..");
    let ends = [parts.next()?, parts.next()?];
    let items = match (ends.map(str::parse::<i32>), ends.map(str::parse::<char>)) {
        ([Ok(first), Ok(last)], _) => {
            if (i64::from(first) - i64::from(last)).abs() >= LONGEST_RANGE {
                return Some(None);
            }
            let is_padded = ends.iter().any(|end| end.len() > 1 && end.starts_with('0'));
            let width = if is_padded { ends[0].len().max(ends[1].len()) } else { 0 };
            Vec::from_iter((first.min(last)..=first.max(last)).map(|it| format!("{it:0width$}")))
        }
        (_, [Ok(first), Ok(last)]) if first.is_ascii_alphabetic() && last.is_ascii_alphabetic() => {
            let letters = (first.min(last)..=first.max(last)).filter(char::is_ascii_alphabetic);
            letters.map(String::from).collect()
        }
        _ => return None,
    };
    Some(Some(if let [only] = &items[..] {
        only.clone()
    } else {
        format!("{{{}}}", items.join(","))
    }))
}

#[cfg(test)]
mod tests {
    #[test]
    fn ranges_and_lists_are_spelt_out() {
        for (path, expected) in [
            ("/c{9..11}", "/c9 /c10 /c11"),
            ("/c{10..08}.fa", "/c08.fa /c09.fa /c10.fa"),
            ("/c{{1..2},X}", "/c1 /c2 /cX"),
            ("/{a..b}{3..3}", "/a3 /b3"),
            ("/c{1..99999}.fa", "/c*.fa"),
            ("/{1..99}/{1..99}", "/*/*"),
            ("/{x}/{../a", "/{x}/{../a"),
        ] {
            assert_eq!(super::expand(path).join(" "), expected);
        }
    }
}
