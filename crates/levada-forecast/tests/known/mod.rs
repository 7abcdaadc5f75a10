//! Answers that other tools have given.

use serde_json::Value;

/// `None` where the outside data is not beside the checkout.
pub fn known(name: &str) -> Option<String> {
    let path = format!("{}/../../../shared/data/known-answers/{name}", env!("CARGO_MANIFEST_DIR"));
    std::fs::read_to_string(&path).inspect_err(|_| eprintln!("skipped: needs {path}")).ok()
}

pub fn known_json(name: &str) -> Option<Value> {
    known(name).map(|text| serde_json::from_str(&text).unwrap())
}

pub fn numbers(list: &Value) -> Vec<f64> {
    serde_json::from_value(list.clone()).unwrap()
}

#[track_caller]
pub fn assert_near(found: f64, expected: f64) {
    assert!((found - expected).abs() <= 1e-6 * expected.abs(), "{found} is not {expected}");
}
