use crate::project::*;
use levada_model::plan::Mode;
use levada_model::{Activation, Arg, Content, Document, Key};

#[test]
fn inputs_arrive_as_paths_and_variables() {
    let text = r#"echo "$x|$key|$cpus|$meta_sample_id|$n|$CUDA_VISIBLE_DEVICES|$gap|$v"
        cat "$xs.list"; find . -type f | wc -l"#;
    let mut project = (Project::new(text).bind("x", Mode::Each, None))
        .bind("xs", Mode::All, None)
        .bind("gap", Mode::Each, None)
        .bind("v", Mode::With, None);
    project.step().params.insert("n".into(), "$(a); 'b".into());
    let value = Document { is_value: true, ..document("0.1", Content::inline(b"0.1")) };
    let args =
        [one("../a b", ""), several(&["a/x", "b/x"]), Arg::Missing, Arg::Document(value.into())];
    let expected = "in/x/%2E%2E/a b.txt|k|2|08|$(a); 'b|7||0.1\nin/xs/a/x.txt\nin/xs/b/x.txt\n4\n";
    assert_eq!(project.stdout(&args), expected);
}

#[test]
fn collections_share_a_folder_and_keep_their_lists() {
    let project = Project::new(r#"cat "$a.list" "$b.list"; ls "$b""#)
        .bind("a", Mode::All, Some("p/{key}{ext}"))
        .bind("b", Mode::All, Some("p/{key}_area.fits"));
    let stdout = project.stdout(&[several(&["1"]), several(&["1"])]);
    assert_eq!(stdout, "p/1.txt\np/1_area.fits\n1.txt\n1_area.fits\n");
    let clash = Project::new("ls").bind("a", Mode::All, Some("same"));
    assert!(
        clash.failure(&[several(&["1", "2"])]).message.contains("two inputs need the path same")
    );
}

#[test]
fn writing_to_an_input_harms_nothing() {
    for text in [r#"echo spoilt > "$x""#, r#"sh -c 'echo spoilt > /dev/stdin' < "$x""#] {
        for original in ["small".to_owned(), "large".repeat(1 << 19)] {
            let project = Project::new(text).bind("x", Mode::Each, None);
            let path = project.write("original", &original);
            let content = levada_store::hash_file(path.clone(), |_| None).unwrap();
            project.outputs(&[Arg::Document(document("k", content).into())]);
            assert!(std::fs::read_to_string(path).unwrap() == original);
        }
    }
}

#[test]
fn impossible_variables_are_failures() {
    for (value, reason) in [("a\0b".to_owned(), "NUL"), ("a".repeat(200_000), "128 KiB")] {
        let mut project = Project::new("echo $n");
        project.step().params.insert("n".into(), value.into());
        assert!(project.failure(&[]).message.contains(reason));
    }
    let mut project = Project::new("true");
    project.step().settings.secrets.push("LEVADA_TEST_ABSENT".into());
    assert!(project.failure(&[]).message.contains("`LEVADA_TEST_ABSENT` is not set"));
}

#[test]
fn each_activation_finds_an_empty_directory() {
    for mess in [
        "touch a .b; mkdir -p c/d; chmod 000 c/d c .",
        "rmdir \"$PWD\"",
        "rmdir \"$PWD\"; ln -s \"$project\" \"$PWD\"",
    ] {
        let mut project = Project::new(&format!("test -z \"$(ls -A)\"; {mess}"));
        let dir = project.dir.path().to_str().unwrap().to_owned();
        project.step().params.insert("project".into(), dir.into());
        let kept = project.write("kept", "");
        let attempts = project.attempts(vec![activation(&[]); 2]);
        assert!(attempts.iter().all(|attempt| attempt.result.is_ok()), "{attempts:?}");
        assert!(kept.exists());
    }
}

#[test]
fn nothing_is_left_among_the_next_inputs() {
    let project =
        Project::new("find .; mkdir -p in/x/d in/y; touch in/f").bind("x", Mode::Each, None);
    let args = [one("a/b", ""), one("c", ""), Arg::Missing];
    let attempts = project.attempts(args.map(|arg| activation(&[arg])).into());
    let listing = |at: usize| project.text(&attempts[at].result.as_ref().unwrap()[0].content);
    assert_eq!([listing(1), listing(2)], [".\n./in\n./in/x\n./in/x/c.txt\n", ".\n"]);
}

#[test]
fn project_files_come_from_a_snapshot() {
    let mut project = Project::new("greet; cat notes/a.txt");
    project.write("bin/greet", "#!/bin/sh\necho old\n");
    project.write("notes/a.txt", "older");
    assert!(project.failure(&[]).message.contains("`files: [notes/a.txt]`"));
    project.step().settings.files.push("notes/*.txt".into());
    let (mut worker, reports) = project.worker();
    project.write("bin/greet", "#!/bin/sh\necho new\n");
    project.write("notes/a.txt", "newer");
    worker.start(task(vec![activation(&[])]));
    let outputs = reports.recv().unwrap().unwrap().attempts.remove(0).result.unwrap();
    assert_eq!(project.text(&outputs[0].content), "old\nolder");
}

#[test]
fn a_script_repeats_an_activation_without_its_secrets() {
    let mut project = Project::new(r#"shout "it's" < "$x""#).bind("x", Mode::Each, None);
    project.write("bin/shout", "#!/bin/sh\necho \"$1\" $CARGO_PKG_NAME; tr a-z A-Z\n");
    project.step().settings.secrets.push("CARGO_PKG_NAME".into());
    let folder = tempfile::tempdir().unwrap();
    let activation = activation(&[one("k", "text")]);
    let step = levada_model::StepId(0);
    let script = project.worker().0.stage_by_hand(step, &activation, folder.path()).unwrap();
    assert!(!std::fs::read_to_string(&script).unwrap().contains("=levada-worker"));
    let output = std::process::Command::new("sh").arg(script).env("CARGO_PKG_NAME", "s").output();
    assert_eq!(output.unwrap().stdout, b"it's s\nTEXT");
}

#[test]
fn an_input_is_new_whatever_became_of_the_last() {
    let deeds = r#":
echo more >> "$x"
chmod 400 "$x"
ln "$x" "$away/$key"; echo "$away/$key" >&2
mv in "$away/$key"; ln -s "$away/$key" in; echo "$away/$key/x/$key.txt" >&2
mkfifo p; env -u LEVADA_GROUP setsid sh -c 'echo > p; while [ -d "$0" ]; do sleep 0.1; done' "$away" 3< "$x" &> /dev/null & read < p; echo /proc/$!/fd/3 >&2"#;
    let texts = ["a long first text\n", "short\n", "longer again\n"];
    for deed in deeds.lines() {
        let look = r#"[ $(stat -c %a "$x") = $(touch new; stat -c %a new) ]; cat "$x"; ls in/x"#;
        let mut project = Project::new(&format!("{look}\n{deed}")).bind("x", Mode::Each, None);
        let away = project.dir.path().display().to_string();
        project.step().params.insert("away".into(), away.into());
        let keyed =
            |(key, text)| Activation { key: Key::new(key), ..activation(&[one(key, text)]) };
        let inputs = || ["a", "b", "c"].into_iter().zip(texts);
        for (attempt, (key, text)) in
            project.attempts(inputs().map(keyed).collect()).iter().zip(inputs())
        {
            let seen = project.text(&attempt.result.as_ref().unwrap()[0].content);
            assert_eq!(seen, format!("{text}{key}.txt\n"), "{deed}");
            for kept in project.log(attempt).lines() {
                assert_eq!(std::fs::read_to_string(kept).unwrap(), text, "{deed}");
            }
        }
    }
}

#[test]
fn a_shared_large_input_is_passed_on_until_it_is_changed() {
    let text = r#"cksum < "$x"; stat -c %w "$x" >&2; sleep 0.02
        [ $key != writer ] || printf y | dd of="$x" conv=notrunc status=none"#;
    let project = Project::new(text).bind("x", Mode::Each, None);
    let content = project.store.put(vec![b'x'; 2 << 20]).unwrap();
    let args = [Arg::Document(document("reference", content).into())];
    let keyed = |key| Activation { key: Key::new(key), ..activation(&args) };
    let attempts = project.attempts(["a", "b", "c", "writer", "d"].map(keyed).into());
    let sum = |at: usize| project.text(&attempts[at].result.as_ref().unwrap()[0].content);
    assert!((1..5).all(|at| sum(at) == sum(0)));
    let birth = |at: usize| project.log(&attempts[at]);
    if levada_sys::shows_mapped_writes(project.dir.path()) {
        assert!(birth(1) == birth(2) && birth(2) == birth(3));
    }
}
