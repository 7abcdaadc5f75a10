//! Conditions: parsing and evaluating.

use levada_model::Key;
use levada_model::expr::{Expr, Scope};
use serde_json::json;

/// Places lie within the text, and `not` turns any answer round.
pub fn check(bytes: &[u8]) -> bool {
    let text = String::from_utf8_lossy(bytes);
    let condition = match Expr::parse(&text) {
        Ok(condition) => condition,
        Err(error) => {
            assert!(text.get(error.range).is_some());
            return false;
        }
    };
    assert!(condition.mentions().into_iter().all(|(_, range)| text.get(range).is_some()));
    let fields = [("n", json!(i64::MIN)), ("s", json!("é1")), ("l", json!([1, {"x": 0.5}]))];
    let fields = fields.map(|(name, value)| (name.to_owned(), value));
    let (meta, params) = (fields.clone().into_iter().collect(), fields.into());
    let scope = Scope { key: &Key::new("k"), meta: &meta, params: &params, input: &|_| None };
    let answer = condition.holds(&scope).ok();
    if let Ok(opposite) = Expr::parse(&format!("not ({text})")) {
        assert_eq!(opposite.holds(&scope).ok(), answer.map(|holds| !holds));
    }
    true
}

pub fn seeds() -> Vec<Vec<u8>> {
    crate::texts(&[
        "meta.n // -1 % 7 >= abs(params.n) * 1e-6 or key != 'k'",
        "not 0 < meta.l[1].x / 2 <= 9223372036854775807 - len(meta[\"s\"])",
        "'s' in meta and str(int('8') + float(\"0.5\")) not in [true, null, 'a\\'b']",
    ])
}
