//! File patterns: parsing, and matching in a small tree.

use crate::Folder;

/// Matches exist, and have different keys in order.
pub fn check(bytes: &[u8]) -> bool {
    let pattern = String::from_utf8_lossy(bytes);
    let is_valid = levada_inputs::check_pattern(&pattern).is_ok();
    if is_valid && !crate::may_leave_folder(bytes) {
        let folder = Folder::new();
        for name in ["a.png", "fq/é_1.fq.gz", "fq/s/s.bam", &"a".repeat(60)] {
            folder.write(name, "");
        }
        let matches = levada_inputs::find(folder.0.path(), &pattern, &[]).unwrap_or_default();
        assert!(matches.is_sorted_by(|a, b| a.key < b.key));
        for found in matches {
            assert!(found.path.starts_with(folder.0.path()) && found.path.exists());
            assert_eq!(found.is_directory, found.path.is_dir());
        }
    }
    is_valid
}

pub fn seeds() -> Vec<Vec<u8>> {
    crate::texts(&["*.{png,j?g}", "fq/{s}_[!a-z].fq.gz", "**/{s}/{s}.bam", "*/", "{a}a{b}a*{a}b"])
}
