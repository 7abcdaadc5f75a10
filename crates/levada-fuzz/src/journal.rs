//! The journal's blobs: records, lineage entries and arrivals.

use levada_journal::encoding::{self, StoredArrival};
use levada_model::record::{Arrival, Attempt, Entry, Fate, Output, Parents, Record};
use levada_model::{Content, Fingerprint, Key, Meta, StreamId};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::fmt::Debug;

/// Whatever is decoded survives being stored again.
pub fn check(bytes: &[u8]) -> bool {
    let records = Vec::from_iter((0..3).filter_map(|at| encoding::decode_record(bytes, at).ok()));
    let stored = encoding::encode_records(records.iter()).expect("records are encoded");
    for (position, record) in (0..).zip(&records) {
        assert_same(&encoding::decode_record(&stored, position).ok(), &Some(record));
    }
    let mut last_whole = None;
    let restore = |arrival: StoredArrival| arrival.restore(&mut last_whole).map(drop);
    let has_arrivals = encoding::decode_each(bytes, restore).is_ok();
    let entries = decoded::<Entry>(bytes);
    if let Some(entries) = &entries {
        assert_same(&decoded::<Entry>(&encoded(entries)), &Some(entries));
    }
    !records.is_empty() || has_arrivals || entries.is_some()
}

fn assert_same(left: &impl Debug, right: &impl Debug) {
    assert_eq!(format!("{left:?}"), format!("{right:?}"));
}

fn decoded<T: DeserializeOwned>(bytes: &[u8]) -> Option<Vec<T>> {
    let mut items = Vec::new();
    let keep = |item| {
        items.push(item);
        Ok(())
    };
    encoding::decode_each(bytes, keep).ok().map(|()| items)
}

fn encoded(items: &[impl Serialize]) -> Vec<u8> {
    encoding::encode_all(items).expect("items are encoded")
}

pub fn seeds() -> Vec<Vec<u8>> {
    let key = Key::new("a/é");
    let meta = Meta::from_iter([("site".into(), serde_json::json!(["x", 0.5]))]);
    let content = Content::inline(b"hello");
    let output = Output { own_meta: meta.clone(), ..Output::new(".txt", content.clone()) };
    let document = output.inherit(&key, &meta, StreamId(1), 0);
    let result = Ok([output].into());
    let attempt =
        Attempt { started: 1, nanos: 2, peak_memory: 3, log: Some(content.into()), result };
    let record = Record { fingerprint: Fingerprint([7; 16]), input_size: 5, attempt };
    let parents = [Parents::One((&document).into())].into();
    let fed = Entry { key, round: 1, meta, parents, feed: Vec::new(), fate: Fate::Skipped };
    let arrival = Arrival { document: document.into(), alias_of: None };
    vec![
        encoding::encode_records([&record, &record].into_iter()).expect("records are encoded"),
        encoded(&[Entry { feed: vec![fed.clone()], ..fed }]),
        encoded(&[StoredArrival::new(arrival, None)]),
    ]
}
