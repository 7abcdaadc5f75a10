//! What a person types to find documents: `slide0 site=a depth>=3 "two words"`.

use std::cmp::Ordering;

/// A document must meet every term. Letters match in either case.
#[derive(Debug, Default, PartialEq)]
pub struct Search {
    /// Each is part of the key, or of a value of the meta.
    words: Vec<String>,
    tests: Vec<Test>,
}

#[derive(Debug, PartialEq)]
struct Test {
    field: String,
    accepted: &'static [Ordering],
    value: String,
    number: Option<f64>,
}

const OPERATORS: [(&str, &[Ordering]); 7] = [
    ("!=", &[Ordering::Less, Ordering::Greater]),
    ("<=", &[Ordering::Less, Ordering::Equal]),
    (">=", &[Ordering::Greater, Ordering::Equal]),
    ("==", &[Ordering::Equal]),
    ("=", &[Ordering::Equal]),
    ("<", &[Ordering::Less]),
    (">", &[Ordering::Greater]),
];

impl Search {
    /// So many words count; each takes a bit of a mask.
    pub const MOST_WORDS: usize = 16;

    /// Fails only for too many words.
    pub fn parse(text: &str) -> Result<Self, String> {
        let (mut search, mut is_quoted) = (Self::default(), false);
        let ends_term = |c: char| {
            is_quoted ^= c == '"';
            c.is_whitespace() && !is_quoted
        };
        for term in text.split(ends_term).filter(|term| !term.is_empty()) {
            match Test::parse(term) {
                Some(test) => search.tests.push(test),
                None => search.words.push(term.replace('"', "").to_lowercase()),
            }
        }
        match search.words.len() + search.tests.len() {
            ..=Self::MOST_WORDS => Ok(search),
            _ => Err(format!("a search has at most {} terms", Self::MOST_WORDS)),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.words.is_empty() && self.tests.is_empty()
    }

    /// `None` if a test fails; otherwise a bit for each word that the key must still supply.
    pub(super) fn left_by_meta<'a>(
        &self,
        fields: impl Iterator<Item = (&'a str, &'a str)> + Clone,
    ) -> Option<u16> {
        let holds = |test: &Test| fields.clone().any(|(field, value)| test.holds(field, value));
        let is_left = |word: &str| !fields.clone().any(|(_, value)| contains(value, word));
        let bits = self.words.iter().enumerate().map(|(at, word)| u16::from(is_left(word)) << at);
        self.tests.iter().all(holds).then(|| bits.sum())
    }

    pub(super) fn is_met_by_key(&self, left: u16, key: &str) -> bool {
        self.words.iter().enumerate().all(|(at, word)| left >> at & 1 == 0 || contains(key, word))
    }
}

impl Test {
    fn parse(term: &str) -> Option<Self> {
        let (field, rest) = term.split_at(term.find(['!', '<', '>', '=', '"'])?);
        let (operator, accepted) = OPERATORS.into_iter().find(|(it, _)| rest.starts_with(it))?;
        let field = field.strip_prefix("meta.").unwrap_or(field).to_lowercase();
        let value = rest[operator.len()..].replace('"', "").to_lowercase();
        (!field.is_empty()).then_some(Self { field, accepted, number: number(&value), value })
    }

    fn holds(&self, field: &str, value: &str) -> bool {
        if compare(field, &self.field).is_ne() {
            return false;
        }
        let order = match (self.number.and_then(|_| number(value)), self.number) {
            (Some(own), Some(wanted)) => own.partial_cmp(&wanted),
            // Text is neither less nor more than a number.
            (None, Some(_)) => return self.accepted == OPERATORS[0].1,
            _ => Some(compare(value, &self.value)),
        };
        order.is_some_and(|order| self.accepted.contains(&order))
    }
}

fn number(text: &str) -> Option<f64> {
    text.parse().ok().filter(|number: &f64| number.is_finite())
}

/// `word` is in lower case.
fn compare(text: &str, word: &str) -> Ordering {
    match text.is_ascii() {
        true => text.bytes().map(|byte| byte.to_ascii_lowercase()).cmp(word.bytes()),
        false => text.to_lowercase().as_str().cmp(word),
    }
}

/// `word` is in lower case.
fn contains(text: &str, word: &str) -> bool {
    if word.is_empty() || !text.is_ascii() {
        return text.to_lowercase().contains(word);
    }
    text.as_bytes().windows(word.len()).any(|part| part.eq_ignore_ascii_case(word.as_bytes()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    fn finds(text: &str, key: &str, meta: &[(&str, &str)]) -> bool {
        let search = Search::parse(text).unwrap();
        search.left_by_meta(meta.iter().copied()).is_some_and(|it| search.is_met_by_key(it, key))
    }

    #[test]
    fn terms_are_all_met() {
        let meta = [("Site", "Évora east"), ("depth", "10")];
        for text in ["", "SLIDE", "e07 évora", "depth>9", "depth=10.0", "meta.site=\"ÉVORA east\""]
        {
            assert!(finds(text, "slide07", &meta), "{text}");
        }
        for text in ["slide 08", "depth<9", "depth!=10", "age!=1", "site>3", "\"depth=10\""] {
            assert!(!finds(text, "slide07", &meta), "{text}");
        }
        assert!(finds("\"a=b\"", "a=b", &[]));
        assert!(Search::parse(&"a ".repeat(17)).is_err());
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_part_of_a_key_finds_it(parts in ["[aÉ/=<! ]{0,3}", "[bÉ/=<! ]{0,4}", "[C=é]{0,2}"]) {
            let quoted = format!("\"{}\"", parts[1]);
            prop_assert!(finds(&quoted, &parts.concat(), &[]));
        }
    }
}
