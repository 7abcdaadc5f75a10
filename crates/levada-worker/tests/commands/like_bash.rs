//! Each text runs as it is, and again after a line that makes it need the real bash.

use crate::project::*;
use levada_model::plan::{Collected, Mode};
use levada_model::record::Cause;

const TEXTS: &str = r#"tr a-z A-Z < "$x"
wc -c <$x; cat < "${x}" | rev
tail -c 2 < "$x" && cat /dev/stdin < "$x"
cat < "$x" > a; cat a a >>a2 2>&1; cat nothing 2>e
cat < "$x" > no/folder
missing < "$x"
./missing | cat
cat < "$x" | missing | wc -c
cat < absent && cat "$x"; ls
cat "$x" $unset
cat < "$x" && ls "$unset" && ls; ls
/bin/echo '' "" a'b c'"d\"\$\e" \# a#b $word "$spaced" $spaced $empty "$empty" $star x=1 # no
/bin/echo "$word"s ${word}s 2 > f; /bin/echo 2>g 3; /bin/echo a2>h
/bin/echo a > $spaced
/bin/echo a > "$empty"
/bin/echo a > /dev/stdout; /bin/echo b > /dev/null; /bin/echo c >&2
ls absent 2>&1 >f | wc -l
ls absent >f 2>&1 && ls; ls
/bin/false && ls
/bin/false; ls
/bin/false | /bin/true
yes | head -1
sh -c 'exit 3' | sh -c 'exit 4' | cat
sh -c 'kill -TERM $$' 2>/dev/null
no-shebang one; no-shebang two > f
/bin/cat
mkfifo p; sh -c 'cat p > got; touch done' | /bin/echo a > p
/usr/bin/env | grep -v -e ^PWD= -e ^PATH= -e ^LEVADA_GROUP= | sort
/usr/bin/printenv SHLVL _
/usr/bin/printenv SHLVL _ > f
sh -c 'test "$PWD" = "$(pwd -P)"'
grep -e SigBlk -e SigIgn /proc/self/status
ls /proc/self/fd
head -c 5 /proc/self/cmdline"#;

fn outcome(
    first_line: &str,
    text: &str,
    out: Option<Collected>,
) -> impl PartialEq + std::fmt::Debug + use<> {
    let mut project = Project::new(&format!("{first_line}\n{text}"));
    let mut args = Vec::new();
    if text.contains("$x") || text.contains("{x}") {
        project = project.bind("x", Mode::Each, None);
        args.push(one("k", "some text\n"));
    }
    if let Some(out) = out {
        project = project.out("", out, false);
    }
    project.write("bin/no-shebang", "echo \"$1\" \"${BASH_VERSION:+bash}\"\n");
    for (name, value) in [("word", "w"), ("spaced", "a  b"), ("empty", ""), ("star", "/bi*")] {
        project.step().params.insert(name.into(), value.into());
    }
    let attempt = project.attempt(&args);
    let log = project.log(&attempt);
    let result = attempt.result.map(|outputs| outputs[0].content.digest).map_err(|f| f.cause);
    // A shell also says in the log that its child was killed.
    (if matches!(result, Err(Cause::Signal(_))) { String::new() } else { log }, result)
}

#[test]
fn plain_commands_cannot_be_told_from_bash() {
    for text in TEXTS.lines() {
        // The second kind compares the files that it wrote, and shows its output in the log.
        for out in [None, Some(Collected::Path(".".into()))] {
            if out.is_none() || !text.contains("mkfifo") {
                assert_eq!(outcome("", text, out.clone()), outcome(":", text, out), "{text}");
            }
        }
    }
}

#[test]
fn a_plain_command_has_no_shell_above_it() {
    let parent = |text| Project::new(text).stdout(&[]).trim().parse::<u32>().unwrap();
    assert_eq!(parent("sh -c 'echo $PPID' | cat"), std::process::id());
    assert_ne!(parent(":; sh -c 'echo $PPID' | cat"), std::process::id());
}
