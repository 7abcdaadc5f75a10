use crate::project::*;
use levada_model::plan::{Mode, Source};
use levada_model::{MetaSight, Sight};

#[test]
fn only_what_the_text_reaches_counts() {
    let signature = |change: &dyn Fn(&mut Project)| {
        let mut project = Project::new("outer $((n + 1)) $HOME; tool");
        project.write("bin/outer", "#!/bin/sh\ninner\n");
        project.write("bin/inner", "#!/usr/bin/python3\nimport helper\n");
        project.write("bin/helper.py", "");
        project.step().params.extend([("n".into(), 1.into()), ("m".into(), 1.into())]);
        change(&mut project);
        project.identity().signature()
    };
    let base = signature(&|_| {});
    assert_eq!(base, signature(&|p| drop(p.write("bin/other", "new"))));
    assert_eq!(base, signature(&|p| drop(p.step().params.insert("m".into(), 2.into()))));
    assert_eq!(base, signature(&|p| p.step().settings.cpus = 8));
    assert_eq!(base, signature(&|p| p.step().settings.secrets.push("TOKEN".into())));
    assert_ne!(base, signature(&|p| drop(p.write("bin/helper.py", "new"))));
    assert_ne!(base, signature(&|p| drop(p.step().params.insert("n".into(), 2.into()))));
    assert_ne!(base, signature(&|p| p.step().extension = Some(".csv".into())));
}

#[test]
fn an_upgraded_program_counts() {
    let mut project = Project::new("tool");
    let folder = project.write("opt/tool", "1").parent().unwrap().display().to_string();
    project.step().settings.env.insert("PATH".into(), Some(folder));
    let before = project.identity().ingredients["program tool"];
    project.write("opt/tool", "2");
    assert_ne!(before, project.identity().ingredients["program tool"]);
}

#[test]
fn a_command_is_given_only_what_it_names() {
    let mut project = Project::new("$(echo e)nv; : $meta_sample_id $CARGO_PKG_NAME");
    project.step().params.insert("unnamed".into(), 1.into());
    assert_eq!(project.identity().sees_meta, MetaSight::Fields(vec!["sample_id".into()]));
    let given = project.stdout(&[]);
    assert!(given.contains("CARGO_PKG_NAME=") && given.contains("meta_sample_id=08"));
    assert!(
        ["unnamed", "meta_other", "CARGO_PKG_VERSION"].iter().all(|name| !given.contains(name))
    );
}

#[test]
fn a_plain_reader_of_standard_input_sees_no_key() {
    for (text, sees_key) in [
        (r#"tr a-z A-Z < "$x" | wc -c"#, false),
        (r#"wc -c "$x""#, true),
        (r#"wc -c < "$x" > "$key""#, true),
        (r#"sh -c 'echo "$x"' < "$x""#, true),
        (r#"find in < "$x""#, true),
        (r#"cat < "$x"; echo"#, true),
    ] {
        let identity = Project::new(text).bind("x", Mode::Each, None).identity();
        assert_eq!((identity.sees_key, identity.bindings[0].key), (sees_key, sees_key), "{text}");
    }
    let project = Project::new(r#"sh -c 'ls -A; set' < "$x""#).bind("x", Mode::Each, None);
    assert!(!project.stdout(&[one("peculiar", "")]).contains("peculiar"));
}

#[test]
fn an_unmentioned_row_is_not_seen() {
    let project = |text| {
        let rows = Source::Rows { path: "a.csv".into(), sheet: Default::default(), files: vec![] };
        Project::new(text).bind_to(rows, "row", Mode::Each, None)
    };
    let unread = project("ls; echo $meta_other $key");
    assert_eq!(unread.identity().bindings, [Sight::default()]);
    assert_eq!(unread.stdout(&[one("k", "{}")]), "1 k\n");
    for text in ["cat $row", "cat in/*/*"] {
        assert!(project(text).identity().bindings[0].content);
    }
}
