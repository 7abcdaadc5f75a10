//! Commands that run without a shell. They are parsed here, and never run.

use levada_worker::plain::Script;

/// A call's own text, which bash gets in case of doubt, must mean the same call.
pub fn check(bytes: &[u8]) -> bool {
    let Some(script) = Script::parse(&String::from_utf8_lossy(bytes)) else { return false };
    for call in script.calls() {
        let alone = Script::parse(&call.source).expect("a call's own text parses");
        assert_eq!(format!("{:?}", Vec::from_iter(alone.calls())), format!("{:?}", [call]));
    }
    true
}

pub fn seeds() -> Vec<Vec<u8>> {
    crate::texts(&[
        r#"tr a-z A-Z < "$x""#,
        "convert \"$image\" -resize 256x256 \\\n  é.png # why\n",
        "sort -k1,1 ${a} | uniq -c >>out 2>&1 &&\n wc -l out; cat 'o'\"u\\\"t\" 1>x",
    ])
}
