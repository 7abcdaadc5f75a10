use super::*;
use crate::{Arg, Collection, Content, Digest, Document, StreamId};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{from_value, json};

fn holds(text: &str) -> Result<bool, String> {
    let meta =
        json!({"n": 3, "cell": "10", "ok": true, "a b": 0.5, "qc": {"reads": [7, 8]}, "gap": null});
    let document = Arc::new(Document {
        key: Key::new("s2"),
        meta: from_value(json!({"accept": false})).unwrap(),
        extension: "".into(),
        content: Content::inline(b"four"),
        is_value: false,
        stream: StreamId(0),
        round: 0,
    });
    let collection = Collection {
        members: [document.clone()].into_iter().collect(),
        digest: Digest::default(),
        size: 4,
    };
    let args = [
        ("verdict", Arg::Document(document)),
        ("xs", Arg::Collection(Arc::new(collection))),
        ("extra", Arg::Missing),
    ];
    let scope = Scope {
        key: &Key::new("08"),
        meta: &from_value(meta).unwrap(),
        params: &from_value(json!({"limit": 2.5, "sites": ["a", "b"]})).unwrap(),
        input: &|name| args.iter().find(|(known, _)| *known == name).map(|(_, arg)| arg),
    };
    Expr::parse(text).map_err(|error| error.message)?.holds(&scope)
}

#[test]
fn true_conditions_and_their_negations() {
    for text in [
        "True and not FALSE",
        "key == '08' and key != \"8\" and int(key) == 8",
        "meta.n > params.limit and meta['a b'] == .5 and meta.ok",
        "meta.qc.reads[0] == 7 and meta.qc['reads'][-1] == 8",
        "1 < meta.n <= 3 != 4 and not 3 > 2 > 2",
        "1 + 2 * 3 == 7 and (1 + 2) * 3 == 9 and 7 - 2 - 1 == 4 and 7 / 2 == 3.5",
        "-7 // 2 == -4 and -7 % 2 == 1 and 7 % -2 == -1 and -7.5 // 2 == -4 and -7.5 % 2 == 0.5",
        "1e-3 < 1_000 and 3 == 3.0 and 9007199254740993 > 9007199254740992",
        "float(meta.cell) > 9 and str(meta.n) + 'x' == '3x' and int(-2.7) == -2 and abs(-2) == 2",
        "'a' in params.sites and 'c' not in params.sites and meta.n in (1, 3.0) and '0' in key",
        "'n' in meta and 'x' not in meta and 's2' in xs and 1 not in []",
        "not verdict.meta.accept and verdict.key == 's2' and verdict.size == 4",
        "len(xs) == 1 and xs.size == 4 and len('né') == 2 and len([1, 2,]) == 2",
        "extra == null and extra is None and verdict != null and meta.gap == null and key is not none",
        "true or meta.absent",
        "not (false and meta.absent) and not 2 < 1 < meta.absent",
        "true or false and false",
        "[1, 'a'] == [1.0, 'a'] and [1] != [1, 2] and 'it\\'s' == \"it's\"",
    ] {
        assert_eq!(holds(text), Ok(true), "{text}");
        assert_eq!(holds(&format!("not ({text})")), Ok(false), "{text}");
    }
}

#[test]
fn mistakes_say_what_is_wrong() {
    for (text, message) in [
        ("meta.m > 1", "`meta` has no field `m`; it has `a b`, `cell`, `gap`, `n`, `ok`, `qc`"),
        ("verdict.meta.ok", "`verdict.meta` has no field `ok`; it has `accept`"),
        ("extra.meta.x", "`extra` has no field `meta`; it is null"),
        ("meta.qc.reads[2] > 0", "`meta.qc.reads` has no field `2`; it is a list of 2"),
        ("meta.n", "`meta.n` is the number 3, not true or false"),
        ("meta.cell and true", "`meta.cell` is the text \"10\", not true or false"),
        (
            "meta.cell > 9",
            "cannot compare the text \"10\" with the number 9; convert one with `int(",
        ),
        ("meta.cell == 10", "`types:`"),
        ("meta.cell != true", "cannot compare"),
        ("meta.cell in [10, 'x']", "cannot compare"),
        ("meta.cell * 2 == 20", "cannot calculate"),
        ("meta.gap < 1", "null has no order"),
        ("verdict == 1", "a document is not a value"),
        ("1 % 0 == 1", "division by zero"),
        ("9223372036854775807 * 4 > 0", "too large"),
        ("int('1.5') == 1", "not a whole number"),
        ("float('nan') == 1", "not a number"),
        ("key = 'a'", "write `==`"),
        ("true && true", "write `and`"),
        ("key == 08", "for text, write '08'"),
        ("key == 'a", "not closed"),
        ("(true", "expected `)` at its end"),
        ("true true", "expected an operator"),
        ("max(1) > 0", "no function `max`"),
        ("", "expected a value"),
    ] {
        let error = holds(text).unwrap_err();
        assert!(error.contains(message), "{text}: {error}");
    }
}

#[test]
fn nesting_is_bounded_and_chains_are_not() {
    for opener in ["(", "[", "-", "not ", "len(", "meta["] {
        assert!(holds(&opener.repeat(2000)).unwrap_err().contains("nests deeper"), "{opener}");
    }
    assert_eq!(holds(&format!("{}0 == 5000", "1+".repeat(5000))), Ok(true));
    assert!(holds(&"1+".repeat(9000)).unwrap_err().contains("longer than"));
}

#[test]
fn mentions_have_their_places() {
    let expr = Expr::parse("a.size > params.n + len([b])").unwrap();
    let expected = [
        (Mention::Input("a"), 0..1),
        (Mention::InputField("size"), 2..6),
        (Mention::Param("n"), 16..17),
        (Mention::Input("b"), 25..26),
    ];
    assert_eq!(expr.mentions(), expected);
}

#[test]
fn serialises_as_its_text() {
    let expr = Expr::parse("meta.n > 1").unwrap();
    assert_eq!(json!(expr), json!("meta.n > 1"));
    assert_eq!(from_value::<Expr>(json!(expr)).unwrap(), expr);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 2000, ..Default::default() })]

    #[test]
    fn any_text_gets_an_answer_or_a_place(
        text in r#"(meta|xs|key|len|not|in|or|n|é|1|0|e|[-+*/%<=!.,()\[\]'\\ ]){0,9}"#
    ) {
        match Expr::parse(&text) {
            Ok(_) => prop_assert_ne!(holds(&text), Err(String::new())),
            Err(error) => prop_assert!(text.get(error.range).is_some()),
        }
    }

    #[test]
    fn division_and_remainder_agree(a in -99..99, b in (-9..9).prop_filter("", |&b| b != 0)) {
        let text = format!("{a} // {b} * {b} + {a} % {b} == {a} and {a}.0 // {b} == {a} // {b}");
        prop_assert_eq!(holds(&text), Ok(true));
    }
}
