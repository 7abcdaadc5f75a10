use crate::project::*;
use levada_model::Place;
use levada_model::plan::{Collected, Mode, Sheet};
use levada_model::record::Output;

fn path(name: &str) -> Collected {
    Collected::Path(name.into())
}

#[test]
fn every_form_of_out_is_collected() {
    let text = r#"echo 1 > a.fq.gz; touch part-2.txt part-10.txt; printf 'id\n08\n' > r.csv
        echo '{"ok": true}' > .meta.json; echo said"#;
    let sheet = Sheet { key: vec!["id".into()], ..Sheet::default() };
    let project = (Project::new(text).bind("x", Mode::Each, Some("part-0.txt")))
        .out("file", path("a.fq.gz"), false)
        .out("none", path("absent"), true)
        .out("parts", Collected::Matches("part-{n}.txt".into()), false)
        .out("rows", Collected::Rows { path: "r.csv".into(), sheet }, false);
    let attempt = project.attempt(&[one("k", "")]);
    assert_eq!(project.log(&attempt), "said\n");
    let show =
        |o: &Output| format!("{} {}{} {}", o.port, o.own_key, o.extension, o.own_meta.to_value());
    let expected = [
        r#"file .fq.gz {"ok":true}"#,
        r#"parts 2.txt {"n":"2","ok":true}"#,
        r#"parts 10.txt {"n":"10","ok":true}"#,
        r#"rows 08.json {"id":"08","ok":true}"#,
    ];
    assert_eq!(Vec::from_iter(attempt.result.unwrap().iter().map(show)), expected);
}

#[test]
fn bad_outputs_are_failures_that_say_why() {
    for (text, out, reason) in [
        ("touch b", path("a"), "which was not written; the directory has b"),
        ("true", path("placed"), "one of the step's inputs"),
        ("true", Collected::Matches("*".into()), "matches nothing"),
        ("ln -s nowhere a", path("a"), "leads nowhere"),
        ("mkdir d; mkfifo d/p", path("d/"), "d/p is not a regular file"),
        ("mkdir d; ln -s . d/loop", path("d/"), "loop"),
        ("touch a; echo [] > .meta.json", path("a"), "one JSON object"),
    ] {
        let project = Project::new(text).bind("x", Mode::Each, Some("placed")).out("", out, false);
        let message = project.failure(&[one("k", "")]).message;
        assert!(message.contains(reason), "{message}");
    }
}

#[test]
fn links_are_resolved_and_their_targets_stay() {
    let text = r#"head -c 2000000 /dev/zero > a; mkdir d; ln -s ../a d/inner
        ln -s "$big" d/soft; ln "$big" d/hard"#;
    let mut project = Project::new(text).out("a", path("a"), false).out("d", path("d/"), false);
    let big = project.write("big", &"x".repeat(2_000_000));
    project.step().params.insert("big".into(), big.to_str().into());
    let outputs = project.outputs(&[]);
    std::fs::write(&big, "changed").unwrap();
    let Place::Tree(entries) = &outputs[1].content.place else { panic!("not a directory") };
    let starts = entries.iter().map(|entry| project.text(entry.file.as_ref().unwrap()).remove(0));
    assert_eq!(String::from_iter(starts), "x\0x");
    assert_eq!(outputs[1].content.size, 6_000_000);
}

#[test]
fn long_output_is_whole_and_a_long_log_keeps_its_ends() {
    let project = Project::new("seq 500000; seq 500000 >&2");
    let attempt = project.attempt(&[]);
    let log = project.log(&attempt);
    assert!(log.len() < 1 << 20 && log.starts_with("1\n2\n") && log.ends_with("\n500000\n"));
    assert_eq!(project.text(&attempt.result.unwrap()[0].content).lines().count(), 500_000);
}

#[test]
fn a_secret_is_redacted_even_when_printed_in_pieces() {
    let text = r#"s=$CARGO_PKG_NAME; printf "a ${s:0:3}" >&2; sleep 0.05; printf "${s:3} lev" >&2"#;
    let mut project = Project::new(text);
    project.step().settings.secrets.push("CARGO_PKG_NAME".into());
    assert_eq!(project.log(&project.attempt(&[])), "a [secret] lev");
}

#[test]
fn equal_stems_matter_only_among_outputs() {
    let matching = |text| {
        let mut project = Project::new(text).out("", Collected::Matches("s/*".into()), false);
        project.write("s/plot.R", "");
        project.write("s/plot.py", "");
        project.step().settings.files = vec!["s/*".into()];
        project
    };
    assert_eq!(matching("cp s/plot.R s/plot.png").outputs(&[]).len(), 1);
    assert!(matching("touch s/a.png s/a.svg").failure(&[]).message.contains("two files"));
}

#[test]
fn what_is_not_kept_is_only_passed_on_but_its_log_lasts() {
    use levada_model::{Place, Task};
    let project = Project::new("seq 100; seq 100 >&2");
    let (mut worker, reports) = project.worker();
    worker.start(Task { keep: false, ..task(vec![activation(&[])]) });
    let attempt = reports.recv().unwrap().unwrap().attempts.remove(0);
    let (output, log) = (&attempt.result.unwrap()[0].content, attempt.log.unwrap());
    assert!(matches!((&output.place, &log.place), (Place::Passing { .. }, Place::Packed { .. })));
    assert_eq!(project.text(output), project.text(&log));
}
