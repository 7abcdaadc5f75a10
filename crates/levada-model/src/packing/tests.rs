use super::*;
use crate::{Content, Document, Hold, Key, PackId, Place, SourceFile, Stamp, StreamId};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;
use std::collections::{BTreeMap, VecDeque};

/// Neighbours in the list have each kind of place, meta and size.
fn documents(numbers: &[u64]) -> Vec<Arc<Document>> {
    let stamp = Stamp { inode: 1, size: 2, modified_ns: 3, changed_ns: 4 };
    let files = ["a", "b"].map(|path| Arc::new(SourceFile { path: path.into(), stamp }));
    let holds = [1, 2].map(|held| Hold::new(Arc::new(held)));
    let document = |&number: &u64| {
        let (which, offset) = (number as usize / 8 % 2, number * 1000);
        let place = match number % 8 {
            0 => Content::inline(&vec![7; if number == 8 { 70_000 } else { 30 }]).place,
            1 => Place::Packed { pack: PackId(number), offset },
            2 | 3 => Place::Source { file: files[which].clone(), offset },
            4 | 5 => Place::Passing { hold: holds[which].clone(), offset },
            6 => Place::Dropped(holds[which].clone()),
            _ => Content::tree(Vec::new()).place,
        };
        let meta = [json!({}), json!({"id": "08", "x": [0.1, null, {"n": number}], "y": "null"})];
        Arc::new(Document {
            key: Key::number(number),
            meta: serde_json::from_value(meta[usize::from(number % 3 > 0)].clone()).unwrap(),
            extension: ".txt".into(),
            content: Content { executable: which == 1, ..Content::at(&[number as u8], place) },
            is_value: number % 5 == 0,
            stream: StreamId(2),
            round: number as u32,
        })
    };
    numbers.iter().map(document).collect()
}

fn rooms() -> impl Strategy<Value = Room> {
    (0..6_usize, 1..600_u16, any::<bool>()).prop_map(|(loose, page_bytes, pins_unstored)| Room {
        loose,
        page_bytes,
        pins_unstored,
        ..Room::default()
    })
}

impl std::fmt::Debug for Room {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        (self.loose, self.page_bytes, self.pins_unstored).fmt(f)
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1), cases: 100, ..Default::default()
    })]

    #[test]
    fn sorts_as_a_list_does(
        room in rooms(), numbers in prop::collection::vec(0..50_u64, 0..60), start in 0..70_usize,
    ) {
        let mut documents = documents(&numbers);
        let (mut once, mut again) = (Sorter::new(room.clone()), Sorter::new(room));
        for document in &documents {
            once.push(document.clone());
            again.push(document.clone());
        }
        documents.sort_by(Ordered::order);
        prop_assert_eq!(&Vec::from_iter(once.into_sorted()), &documents);
        let pile = again.into_pile();
        prop_assert_eq!(pile.len(), documents.len());
        let rest = documents.get(start..).unwrap_or_default();
        prop_assert_eq!(Vec::from_iter(pile.iter_from(start)), rest);
    }

    #[test]
    fn queues_as_a_list_does(room in rooms(), numbers in prop::collection::vec(0..50_u64, 0..60)) {
        let (mut queue, mut plain) = (Queue::new(room), VecDeque::new());
        for document in documents(&numbers) {
            if document.round % 4 == 3 {
                prop_assert_eq!(queue.pop(), plain.pop_front());
            }
            queue.push(document.clone());
            plain.push_back(document);
        }
        prop_assert_eq!(VecDeque::from_iter(std::iter::from_fn(|| queue.pop())), plain);
    }

    #[test]
    fn maps_as_a_map_does(room in rooms(), numbers in prop::collection::vec(0..20_u64, 0..80)) {
        let (mut map, mut plain) = (PackedMap::new(room), BTreeMap::new());
        for document in documents(&numbers) {
            let (key, before) = (document.key.clone(), plain.remove(&document.key));
            prop_assert_eq!(&map.get(&key), &before);
            prop_assert_eq!(&map.remove(&key), &before);
            if before.is_none() {
                map.insert_new(key.clone(), document.clone());
                plain.insert(key, document);
            }
        }
        prop_assert_eq!(BTreeMap::from_iter(map.into_entries()), plain);
    }
}

#[test]
fn bytes_that_only_pass_are_held_until_their_page_is_read() {
    let held = Arc::new(());
    let place = Place::Passing { hold: Hold::new(held.clone()), offset: 0 };
    let content = Content::at(b"", place);
    let mut queue = Queue::new(Room::default().with_loose(0));
    queue.push(Arc::new(Document { content, ..Document::clone(&documents(&[1])[0]) }));
    assert_eq!(Arc::strong_count(&held), 2);
    while queue.pop().is_some() {}
    assert_eq!(Arc::strong_count(&held), 1);
}
