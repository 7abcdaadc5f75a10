//! Patterns, on real folders.
#![cfg(test)]

use levada_inputs::{check_pattern, find, find_among, has_wildcards};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;
use std::ffi::OsStr;
use std::os::unix::{ffi::OsStrExt, fs::symlink};
use tempfile::TempDir;

/// The folder's own name holds wildcards, which must mean nothing.
fn folder(files: &[&str]) -> TempDir {
    let dir = TempDir::with_prefix("[a]{b}*").unwrap();
    for file in files {
        let path = dir.path().join(file);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, "").unwrap();
    }
    dir
}

fn keys(dir: &TempDir, pattern: &str) -> Vec<String> {
    find(dir.path(), pattern, &[]).unwrap().iter().map(|found| found.key.to_string()).collect()
}

fn error(dir: &TempDir, pattern: &str) -> String {
    find(dir.path(), pattern, &[]).unwrap_err().to_string()
}

#[test]
fn keys_start_after_the_literal_folders() {
    let dir =
        folder(&["d/s10.png", "d/s2.png", "d/é.jpg", "d/.h.png", "d/x.png/r.fq.gz", "d/.g/a.gz"]);
    for (pattern, expected) in [
        ("d/*.png", &["s2", "s10"][..]),
        ("./d//s?.png", &["s2"]),
        ("d/?.jpg", &["é"]),
        ("d/s[!2-9]*", &["s10"]),
        ("*/s2.png", &["d/s2"]),
        ("d/*.{png, jpg}", &["s2", "s10", "é"]),
        ("d/{s*,*2,x.png/r*}", &["s2", "s10", "x.png/r"]),
        ("d/**", &["s2", "s10", "x.png/r", "é"]),
        ("**/**/*.gz", &["d/x.png/r"]),
        ("d/.*", &[".h"]),
        ("*/.g/*", &["d/.g/a"]),
        ("d/*/", &["x.png"]),
        ("**/", &["d", "d/x.png"]),
        ("d/s2.png", &["s2"]),
        ("d/x.png", &["x.png"]),
        ("d/x.png/..", &["d"]),
        ("d/s2.png/", &[]),
        ("d/s2.png/*", &[]),
        ("absent", &[]),
        ("absent/*", &[]),
    ] {
        assert_eq!(keys(&dir, pattern), expected, "{pattern}");
    }
}

#[test]
fn a_list_of_paths_is_matched_like_a_folder() {
    let mut files = [
        "d/a.png",
        "d/a.png.gz",
        "d/a-1/a_1.fq",
        "d/a/a_2.fq",
        "d/a/b/c.fq",
        "d/.h/x.fq",
        "s[1].png",
    ];
    files.sort_unstable();
    let dir = folder(&files);
    let urls = files.map(|file| format!("s3://b/{file}"));
    let urls = urls.each_ref().map(String::as_str);
    let patterns = "d/*.png d/*/ **/ **/*.fq d/{s}/{s}_{n}.fq d/.*/* d/{a,a-1}/* d/a d/a/ d/a.png \
                    d/a.png/ s[1].png d/a?1/*.fq absent absent/*";
    for pattern in patterns.split(' ') {
        let mut local = find(dir.path(), pattern, &[]).unwrap();
        for found in &mut local {
            found.path =
                std::path::Path::new("s3://b").join(found.path.strip_prefix(&dir).unwrap());
        }
        assert_eq!(find_among(&format!("s3://b/{pattern}"), &urls).unwrap(), local, "{pattern}");
    }
}

#[test]
fn a_match_says_what_and_where_it_is() {
    let dir = folder(&["run.1/r.fq.gz"]);
    let file = find(dir.path(), "*/*", &[]).unwrap().remove(0);
    assert_eq!((&*file.extension, file.is_directory), (".fq.gz", false));
    assert_eq!(file.path, dir.path().join("run.1/r.fq.gz"));
    let directory = find(dir.path(), "*/", &[]).unwrap().remove(0);
    assert_eq!((&*directory.extension, directory.is_directory), ("", true));
}

#[test]
fn captures_make_the_key_and_meta() {
    let dir = folder(&["a_b_08_R1.fq", "_1_R1.fq", "x_y_z/x.txt", "x_y_z/q.txt"]);
    let found = find(dir.path(), "{Sample}_{lane}_R1.fq", &[]).unwrap();
    assert_eq!((found.len(), found[0].key.as_str()), (1, "a_b/08"));
    assert_eq!(found[0].meta.to_value(), json!({"sample": "a_b", "lane": "08"}));
    assert_eq!(keys(&dir, "{a}_{b}/{a}.txt"), ["x/y_z"]);
}

#[test]
fn a_repeated_key_names_both_files() {
    let dir = folder(&["x.txt", "x.csv"]);
    let message = error(&dir, "*");
    assert!(message.contains("/x.csv and ") && message.contains("/x.txt;"), "{message}");
    assert_eq!(keys(&dir, "{name}"), ["x.csv", "x.txt"]);
}

#[test]
fn brackets_and_braces_can_be_part_of_a_name() {
    let dir = folder(&["scan[1].png", "scan1.png", "{a}.txt", "open{.txt", "{1-2}/a"]);
    assert_eq!(keys(&dir, "scan[1].png"), ["scan[1]"]);
    assert_eq!(keys(&dir, "scan[12].png"), ["scan1"]);
    assert_eq!(keys(&dir, "*[[]1].png"), ["scan[1]"]);
    assert_eq!(keys(&dir, "{a}.txt"), ["{a}"]);
    assert_eq!(keys(&dir, "open{.txt"), ["open{"]);
    assert_eq!(keys(&dir, "{1-2}/*"), ["a"]);
}

#[test]
fn links_are_followed_but_not_in_circles() {
    let dir = folder(&["data/a.txt", "other/b.txt"]);
    for (target, link) in
        [("../other", "more"), (".", "again"), ("a.txt", "c.txt"), ("no", "x.bad")]
    {
        symlink(target, dir.path().join("data").join(link)).unwrap();
    }
    assert_eq!(keys(&dir, "data/**/*.txt"), ["a", "c", "more/b"]);
    for pattern in ["data/*.bad", "data/x.bad", "data/x.bad/*", "data/*/b.txt"] {
        assert!(error(&dir, pattern).contains("x.bad is a broken link to no"), "{pattern}");
    }
}

#[test]
fn excluded_folders_are_entered_only_by_name() {
    let dir = folder(&["results/a.txt", "d/results/b.txt"]);
    symlink("results", dir.path().join("alias")).unwrap();
    let count = |pattern| find(dir.path(), pattern, &[dir.path().join("results")]).unwrap().len();
    assert_eq!(
        ["**/*.txt", "*/a.txt", "*/", "results/*", "{results,x}/*"].map(count),
        [1, 0, 1, 1, 1]
    );
}

#[test]
fn names_that_cannot_be_keys_are_errors() {
    let deep = vec!["n".repeat(250); 5].join("/") + ".long";
    let dir = folder(&["a.txt", &deep]);
    std::fs::write(dir.path().join(OsStr::from_bytes(b"caf\xE9.csv")), "").unwrap();
    assert_eq!(keys(&dir, "*.txt"), ["a"]);
    assert!(error(&dir, "*.csv").contains("not UTF-8"));
    assert!(error(&dir, "**/*.long").contains("limit of 1024 bytes"));
}

#[test]
fn many_stars_do_not_stall() {
    assert_eq!(keys(&folder(&[&"a".repeat(250)]), &("*a".repeat(40) + "b")), [""; 0]);
}

#[test]
fn mistakes_are_explained() {
    let many = "{a,b}".repeat(11);
    for (pattern, cause) in [
        ("", "empty"),
        ("{sample_R1.fq", "has no `}`"),
        ("a[12/*", "has no `]`"),
        ("**.png", "stand alone"),
        ("[9-0]", "backwards"),
        (&many, "more than 1024"),
    ] {
        assert!(check_pattern(pattern).unwrap_err().contains(cause), "{pattern}");
    }
    assert!(["*", "a?", "[ab]", "{x}", "{1,2}"].into_iter().all(has_wildcards));
    assert!(!["a/b.txt", "runs/", "{}", "{1-2}"].into_iter().any(has_wildcards));
}

/// The definition of `*` and `?`, with no regard for speed.
fn fits(pattern: &[char], name: &[char]) -> bool {
    match (pattern, name) {
        (['*', rest @ ..], _) => (0..=name.len()).any(|skip| fits(rest, &name[skip..])),
        ([p, rest @ ..], [c, more @ ..]) => (*p == '?' || p == c) && fits(rest, more),
        _ => pattern.is_empty() && name.is_empty(),
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn matching_follows_the_definition(
        pattern in r"(\*?[aé?]){1,4}\*?",
        names in prop::collection::btree_set("[aé]{1,6}", 1..12),
    ) {
        let mut names: Vec<_> = names.iter().map(String::as_str).collect();
        let dir = folder(&names);
        names.retain(|name| fits(&Vec::from_iter(pattern.chars()), &Vec::from_iter(name.chars())));
        prop_assert_eq!(keys(&dir, &pattern), names);
    }

    #[test]
    fn a_pattern_that_passes_the_check_can_be_used(pattern in r"a[\[\]{}*?!,/aé -]{0,12}") {
        let dir = folder(&["a/a", "aé"]);
        prop_assert_eq!(find(dir.path(), &pattern, &[]).is_ok(), check_pattern(&pattern).is_ok());
    }
}
