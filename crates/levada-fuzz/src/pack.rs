//! The table at the start of a compacted pack.

use levada_model::PackId;
use levada_store::layout::Layout;
use levada_store::pack::{self, PackTables};

/// No offset is said to lie outside the file.
pub fn check(bytes: &[u8]) -> bool {
    let folder = crate::Folder::new();
    let (layout, id) = (Layout::new(folder.0.path()), PackId(1));
    folder.write(&layout.compacted_pack(id).to_string_lossy(), bytes);
    let Ok((_, stretches)) = pack::open(&layout, &PackTables::default(), id) else { return false };
    let named = bytes.as_chunks().0.iter().map(|&number| u64::from_le_bytes(number));
    for offset in named.chain(0..128).chain([u64::MAX]) {
        if let Some((start, unbroken)) = stretches.locate(offset) {
            assert!(start >= 8 && unbroken > 0 && start + unbroken <= bytes.len() as u64);
        }
    }
    true
}

pub fn seeds() -> Vec<Vec<u8>> {
    let tables: [&[u64]; 3] = [&[0], &[2, 0, 3, 100, 7], &[5, 0, 2, 9, 2, 20, 2, 30, 2, 40, 2]];
    let pack =
        |table: &[u64]| table.iter().flat_map(|n| n.to_le_bytes()).chain(*b"0123456789").collect();
    tables.map(pack).into()
}
