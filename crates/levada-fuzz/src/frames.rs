//! The frames of the filter protocol, in both directions.

use levada_filter::protocol::{Frame, Reply, Request, read_mark};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;

pub fn check(bytes: &[u8]) -> bool {
    assert!(read_mark(bytes).is_none() || bytes[0] == 0);
    survives::<Request>(bytes) | survives::<Reply>(bytes)
}

/// A frame that was read is read the same once it has been written.
fn survives<H: Serialize + DeserializeOwned>(mut bytes: &[u8]) -> bool {
    let Ok(frame) = Frame::<H>::read(&mut bytes) else { return false };
    let first = written(&frame);
    let again = Frame::<H>::read(&mut &first[..]).expect("a written frame is read");
    assert_eq!(written(&again), first);
    true
}

fn written(frame: &Frame<impl Serialize>) -> Vec<u8> {
    let mut bytes = Vec::new();
    frame.write(&mut bytes).expect("a small frame is written");
    bytes
}

pub fn seeds() -> Vec<Vec<u8>> {
    let heads = [
        json!({"op": "description", "version": 1, "steps": [{"call": {"inputs": [{"name": "x"}]}}]}),
        json!({"op": "results", "calls": 1, "extension": ".txt", "last": true}),
        json!({"op": "load", "outbox": "o", "by_hand": false, "steps": [{"step": 3, "params": {"n": 2}}]}),
        json!({"op": "call", "step": 3, "part": "call", "count": 1, "budget": 9, "inputs": [{"name": "x"}]}),
    ];
    heads.map(|head| written(&Frame { head, table: vec![7, 1, 2], payload: b"hi".into() })).into()
}
