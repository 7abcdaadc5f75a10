//! Pegasus' DAX files, of which the same must hold as of WfFormat.

pub use crate::wfformat::check;

pub fn seeds() -> Vec<Vec<u8>> {
    crate::texts(&[concat!(
        r#"<?xml version="1.0"?><adag version="2.1" name="w"><!-- jobs -->"#,
        r#"<job id="a" name="p" runtime="1.5"><uses file="x&amp;" link="output" size="3"/></job>"#,
        r#"<job id="b" name="q"><profile key="runtime">2</profile>"#,
        r#"<uses name="x&amp;" link="inout"/></job><job id="c" name="p"/>"#,
        r#"<child ref="b"><parent ref="a"/></child><child ref="c"><parent ref="b"/></child></adag>"#,
    )])
}
