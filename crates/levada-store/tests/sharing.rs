//! Several writers and a sweep in one store.
#![cfg(test)]

use anyhow::Result;
use levada_model::Content;
use levada_model::record::WriterId;
use levada_store::{BackedFile, Backing, LiveRun, PACKED_BYTES, Store, Wanted};
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::io::Write;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

#[derive(Default)]
struct Memory(Mutex<BTreeMap<String, (Vec<u8>, SystemTime)>>);

impl Backing for Memory {
    fn address(&self) -> &str {
        "memory/"
    }

    fn list(&self, start: &str) -> Result<Vec<BackedFile>> {
        let files = self.0.lock();
        let files = files.iter().filter(|(name, _)| name.starts_with(start));
        let describe = |(name, (bytes, written)): (&String, &(Vec<u8>, SystemTime))| BackedFile {
            name: name.clone(),
            size: bytes.len() as u64,
            written: *written,
        };
        Ok(files.map(describe).collect())
    }

    fn find(&self, name: &str) -> Result<Option<BackedFile>> {
        Ok(self.list(name)?.into_iter().find(|file| file.name == name))
    }

    fn read(&self, name: &str, range: Range<u64>) -> Result<Option<Vec<u8>>> {
        let part =
            |bytes: &[u8]| bytes[range.start as usize..bytes.len().min(range.end as usize)].into();
        Ok(self.0.lock().get(name).map(|(bytes, _)| part(bytes)))
    }

    fn download(&self, name: &str, mut target: &std::fs::File) -> Result<bool> {
        let bytes = self.read(name, 0..u64::MAX)?;
        Ok(bytes.map(|bytes| target.write_all(&bytes)).transpose()?.is_some())
    }

    fn upload(&self, files: &[(String, PathBuf)]) -> Result<()> {
        for (name, file) in files {
            self.0.lock().insert(name.clone(), (std::fs::read(file)?, SystemTime::now()));
        }
        Ok(())
    }

    fn create(&self, name: &str, bytes: &[u8]) -> Result<()> {
        self.0.lock().entry(name.into()).or_insert((bytes.into(), SystemTime::now()));
        Ok(())
    }

    fn delete(&self, names: &[String], unless_newer: Option<SystemTime>) -> Result<Vec<bool>> {
        let mut files = self.0.lock();
        let delete = |name: &String| {
            let is_newer = |time| files.get(name).is_some_and(|(_, written)| *written > time);
            !unless_newer.is_some_and(is_newer) && files.remove(name).is_some()
        };
        Ok(names.iter().map(delete).collect())
    }
}

fn writer(cache: &Path, backing: &Arc<Memory>, number: u32) -> Store {
    Store::backed_for_run(cache, Some(backing.clone()), WriterId(number), 1 << 20).unwrap()
}

fn small(store: &Store, text: &str) -> Content {
    store.put(text.repeat(100).into()).unwrap()
}

fn large(store: &Store, scratch: &Path, byte: u8) -> Content {
    let file = tempfile::NamedTempFile::new_in(scratch).unwrap();
    std::fs::write(&file, vec![byte; PACKED_BYTES as usize + 1]).unwrap();
    store.adopt(file.path()).unwrap()
}

fn assert_readable(store: &Store, content: &Content) {
    assert!(store.has(content));
    assert_eq!(Content::inline(store.reader().read(content).unwrap()).digest, content.digest);
}

fn live_from_now(writer: u32) -> Option<LiveRun> {
    let started = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_micros() as u64;
    Some(LiveRun { writer: WriterId(writer), started })
}

#[test]
fn whatever_any_writer_has_synced_is_found_elsewhere() {
    let (folder, backing) = (tempfile::tempdir().unwrap(), Arc::new(Memory::default()));
    let cache = |name: &str| folder.path().join(name);
    let writers = [("a", 1), ("a", 2), ("b", 3)].map(|(at, id)| writer(&cache(at), &backing, id));
    let observer = Store::backed_read_only(&cache("c"), Some(backing.clone()));
    let work = |store: &Store, thread: u8| {
        for round in 0..10 {
            let put = [
                small(store, &format!("{thread} {round}")),
                large(store, folder.path(), round % 3),
            ];
            store.sync().unwrap();
            put.iter().for_each(|content| assert_readable(&observer, content));
        }
    };
    std::thread::scope(|scope| {
        for (store, thread) in writers.iter().chain(&writers).zip(0..) {
            scope.spawn(move || work(store, thread));
        }
    });
}

#[test]
fn a_writer_whose_number_was_used_before_overwrites_nothing() {
    let (folder, backing) = (tempfile::tempdir().unwrap(), Arc::new(Memory::default()));
    let put = ["first", "second"].map(|name| {
        let store = writer(&folder.path().join(name), &backing, 1);
        let content = small(&store, name);
        store.sync().unwrap();
        content
    });
    let observer = Store::backed_read_only(&folder.path().join("third"), Some(backing));
    put.iter().for_each(|content| assert_readable(&observer, content));
}

#[test]
fn a_sweep_spares_what_a_live_run_has_put() {
    let (folder, backing) = (tempfile::tempdir().unwrap(), Arc::new(Memory::default()));
    let cache = |name: &str| folder.path().join(name);
    let open = |name| Store::backed_read_only(&cache(name), Some(backing.clone()));
    let earlier = writer(&cache("a"), &backing, 1);
    let unwanted = small(&earlier, "unwanted");
    earlier.sync().unwrap();

    let (live, store) = (live_from_now(2), writer(&cache("a"), &backing, 2));
    let synced = [small(&store, "synced"), large(&store, folder.path(), 1)];
    store.sync().unwrap();
    let unsynced = [small(&store, "unsynced"), large(&store, folder.path(), 2)];
    assert_eq!(open("a").sweep(Wanted::default(), live, false).unwrap().files_removed, 1);
    store.sync().unwrap();
    assert!(!open("b").has(&unwanted));
    synced.iter().chain(&unsynced).for_each(|content| assert_readable(&open("b"), content));
}

#[test]
fn a_sweep_removes_a_fresh_draft_only_when_no_run_is_live() {
    let folder = tempfile::tempdir().unwrap();
    let (live, draft) = (live_from_now(1), folder.path().join("draft-x"));
    std::fs::write(&draft, "half").unwrap();
    for live in [live, None] {
        Store::read_only(folder.path()).sweep(Wanted::default(), live, false).unwrap();
        assert_eq!(draft.exists(), live.is_some());
    }
}

#[test]
fn one_of_several_journals_gets_a_folder() {
    let folder = tempfile::tempdir().unwrap();
    let claim = |name: &str| Store::read_only(&folder.path().join("store")).belong_to(name).is_ok();
    let names = ["a", "b", "c", "d"];
    let won = std::thread::scope(|scope| {
        names.map(|name| scope.spawn(move || claim(name))).map(|thread| thread.join().unwrap())
    });
    assert_eq!(won.iter().filter(|won| **won).count(), 1);
    assert_eq!(names.map(claim), won);
}
