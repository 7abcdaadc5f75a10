//! Each text runs as it is, and again after a line that makes it need a newly loaded bash.

use crate::project::*;
use levada_model::plan::{Collected, Mode};
use levada_model::record::{Attempt, Cause};
use levada_model::{Activation, Key};
use levada_worker::plain::Script;
use std::collections::BTreeSet;
use std::fmt::Debug;

pub const FORCES_NEW_BASH: &str = "hash -r # /proc/";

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
head -c 5 /proc/self/cmdline
set -euo pipefail; set -e; :; true; echo; echo a  "b  c" '' $word; echo -n d; echo -n
echo $spaced $star $empty; echo "$option" a; echo -n "$option"; echo "$slash"
echo a >&2; /bin/echo b >&2; echo c >&2; /bin/echo d; echo e 2>&1; echo f 2>g >&2
echo a > f; echo b >> f; : > g; cat f; echo c > /dev/null; echo d > /dev/stderr; echo e > no/f
echo a > /dev/full
seq 30000; echo end; seq 3
echo a b | rev | cat; echo $spaced | wc -c; echo "$long" | wc -c; echo "$long"
false; echo a
false && echo a; false || echo b; true || echo c && echo d; false && echo e || echo f
false || false; echo a
true || false; false && true
ls absent || /bin/false | cat || echo a; missing || echo b; cat < absent || echo c
[ -s "$x" ] && [ -f $x ] && [ ! -d "$x" ] && test -e in && [ -d in/ ] && echo all
: > f; [ -s f ] || [ -e "$empty" ] || [ -e f/ ] || [ -e f/g ] || [ -f . ] || echo none
[ -n "$empty" ] || [ -z "$word" ] || [ $word = v ] || [ "$word" != w ] || echo none
[ -n $empty ] && echo a; [ $spaced = a ] || echo b; [ ! = ! ] && [ ! "$option" a ]
test -e f > f && [ -e /dev/fd/2 ] && [ ! -e /dev/fd/9 ] && /bin/echo [ ] ! != a"#;

/// Each is plain, though many come to a doubt. `¶` ends a line.
const CONTROL_FLOW: &str = r#"if [ -s "$x" ]; then tr a-z A-Z < "$x"; fi
sum=0¶for file in "$x" $x; do sum=$((sum + $(wc -c < "$file"))); done¶echo "$sum"
if false; then echo a; elif false; true; then echo b; false; echo c; else echo d; fi
{ false && true; }; if false; then :; fi; for i in 1; do ! true; done; ! { false; echo a; }; ! :
for i in $empty; do false; done; for i in; do false; done; for i in a b; do :; done; echo $i
for i in 1 2 3; do for j in a b; do [ $i = 2 ] && continue; echo $i$j; break; done; done
echo a; if true; then exit 3; fi; echo b
v=$(exit 4) || echo "b$v"; export e=$(false); echo $(false) a; v=$(echo c && false); echo d
v=1; word=2; export e=3; f=4 /usr/bin/printenv v word e f || /usr/bin/printenv f || echo $word
echo $word; word=changed; for empty in a; do :; done; export new=1; sh -c 'echo $empty $new'
echo $(/usr/bin/printenv SHLVL _) "$(LC_ALL=C /usr/bin/printenv LC_ALL SHLVL | cat)"
v=$(printf '\na\n\nb \n\n'); echo "[$v]" [ $v ] ""$v"" "$(echo "$(echo "a  b")")"
echo "$(sh -c '(sleep 0.05; echo late) & echo early')" after
v=$(sh -c 'kill -INT $$') || echo went on
echo "${x%.*}" ${x##*/} ${x#*/} ${x%%/*} ${x%none} ${unset:-4} "${empty:-}" ${word:-no}
echo $((-7 / 2)) $((-7 % 2)) $((2 + 3 * (4 - 1) - - 1)) $((9223372036854775807 + 1)) -3 ---
printf '%s\t%03d%%\n' a 1 b -2 c; printf 'none\n' a; printf '%s\n'; v=010; printf '%d\n' $v $word
v=' 3'; printf '%d\n' "$v"; v='3 '; [ "$v" -eq 3 ] && printf '%d\n' "$v"
[ 1 -lt 2 ] && [ ! 2 -le 1 ] && [ a == a ] && [ $word ] && ! [ $empty ] && v=010 && [ $v -eq 10 ]
v=1¶for i in a b c; do¶echo $i >> f; i=$i$i; v=$((v * 2))¶[ $v -lt 4 ] || echo $i $star¶done¶missing
for i in 1 2; do for j in 1 0 $i; do echo $i $j; echo $((6 / j)); done; done; echo a¶echo next
v=$(echo v=5); echo $(( $(sh -c 'echo >> f; echo 1') + $v )) $v; wc -l < f; /usr/bin/printenv v
echo a >> f; if ! echo $(echo b >> f) "$unset"; then echo c; fi; echo d
for i in 1 2; do v=$(/usr/bin/printf 'a\0%s\n' $i); echo $v; done
v=$(seq 30000); echo "$v" | wc -c; v=$(seq 300000 && false) || echo "$v" | wc -c
v=ab; for i in $(seq 18); do v=$v$v; done; echo "$v" | wc -c
export v=$long; v=$v$v; /bin/true
v=a; export e=b¶¶echo $(cat /dev/null | missing) $(no-shebang $v); cat /dev/null | no-shebang $v$e
v=1; echo > /dev/stderr; ls /proc/self/fd; /usr/bin/env | cut -d= -f1 | sort"#;

/// Each shows a part of the shell's state, and most then change it. `\n` ends a line.
const SCRIPTS: &str = r#"if [[ -s $x ]]; then for f in in/*/*; do echo "$f $(wc -c < "$f")"; done; fi
echo "$0 $# $- $? $_ $SHLVL $BASH_SUBSHELL $LINENO $BASH $SHELL $PPID $BASH_EXECUTION_STRING"
[ $$ = $BASHPID ] && sh -c "[ \$PPID = $$ ]" && kill -0 -- -$$ && echo leads its group
echo "${left-unset}"; left=1; export left; readonly left
declare -F; alias; hash; f() { :; }; alias a=b; ls > /dev/null
trap; trap -l > /dev/null; trap 'echo bye' EXIT; trap '' INT PIPE; trap 'echo error' ERR; false
set +o; shopt; set +eu -f; shopt -s extglob nullglob; set -o posix
umask; ulimit -n; nice; umask 077; ulimit -n 50; renice -n 19 $$ > /dev/null
enable -n; enable -n echo; echo "${OLDPWD-none}"; [ "$PWD" = "$(pwd -P)" ]; ls; cd /
ls /dev/fd/; exec 3> a 7> b; ls /dev/fd/; exec >&- 2>&-
compgen -v; env | cut -d= -f1
grep -e SigBlk -e SigIgn /dev/fd/../status; :
read -r line || echo no input; cat; cat <<< "$spaced"; cat <(echo substituted)
:\n\nmissing\necho unreached
:\necho "$unset"
echo before\nif then
echo $((1 / 0))\necho after
f() { caller; exit 7; }\nf
:; exec sh -c 'exit 3'
:; exec missing
kill -TERM $$
kill -KILL 0
trap 'echo caught' USR1; kill -USR1 $$; echo on
sleep 100 & kill $!; wait $! 2> /dev/null || echo $?; jobs
yes | head -1 || echo "${PIPESTATUS[@]}"
w=é; echo ${#w}; LC_ALL=C.UTF-8; echo ${#w}; LC_ALL=C; echo ${#w}
printf -v big %3000000s; a=({1..20000}); echo ${#big} ${#a[@]}
f() { (($1 == 0)) || f $(($1 - 1)); }; f 500; echo ~root deep
printf '%(%H)T\n' 0; export TZ=UTC-5; printf '%(%H)T\n' 0; printf unfinished
no-shebang one; :"#;

/// Of so many activations in one slot.
fn outcomes(
    first_line: &str,
    text: &str,
    out: Option<Collected>,
    count: usize,
) -> Vec<impl PartialEq + Debug + use<>> {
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
    for (name, value) in [
        ("word", "w"),
        ("spaced", "a  b"),
        ("empty", ""),
        ("star", "/bi*"),
        ("option", "-e"),
        ("slash", "a\\n"),
        ("long", "x".repeat(70_000).as_str()),
    ] {
        project.step().params.insert(name.into(), value.into());
    }
    let outcome = |attempt: Attempt| {
        let log = project.log(&attempt);
        let result = attempt.result.map(|outputs| outputs[0].content.digest).map_err(|f| f.cause);
        // A shell also says in the log that its child was killed.
        (if matches!(result, Err(Cause::Signal(_))) { String::new() } else { log }, result)
    };
    project.attempts(vec![activation(&args); count]).into_iter().map(outcome).collect()
}

fn compare(text: &str) {
    // The second kind compares the files that it wrote, and shows its output in the log.
    for out in [None, Some(Collected::Path(".".into()))] {
        if out.is_none() || !text.contains("mkfifo") {
            let expected = outcomes(FORCES_NEW_BASH, text, out.clone(), 1);
            assert_eq!(outcomes("", text, out, 3)[2], expected[0], "{text}");
        }
    }
}

#[test]
fn plain_commands_cannot_be_told_from_bash() {
    assert!(Script::parse(FORCES_NEW_BASH).is_none());
    TEXTS.lines().for_each(compare);
}

#[test]
fn control_flow_cannot_be_told_from_bash() {
    for text in CONTROL_FLOW.lines().map(|text| text.replace('¶', "\n")) {
        assert!(Script::parse(&text).is_some(), "{text}");
        compare(&text);
    }
}

/// A slot's first bash is newly loaded, and the later ones start warm.
#[test]
fn a_warm_bash_cannot_be_told_from_a_new_one() {
    for text in SCRIPTS.lines() {
        let all = outcomes("hash -r", &text.replace("\\n", "\n"), None, 4);
        assert!(all.iter().all(|outcome| *outcome == all[0]), "{text}: {all:#?}");
    }
}

#[test]
fn warm_starts_outlast_what_a_script_does() {
    let is_warm = "grep -c memfd:levada /dev/fd/../../$$/maps >&2 || :";
    let ordeals = "printf -v big %3000000s\nLC_ALL=C.UTF-8; echo ~root\nkill -KILL 0\nexec true\n\
        f() { (($1 == 0)) || f $(($1 - 1)); }; f 500";
    for ordeal in ordeals.lines() {
        let project = Project::new(&format!("{is_warm}; {ordeal}"));
        let attempts = project.attempts(vec![activation(&[]); 4]);
        let were_warm = Vec::from_iter(attempts.iter().map(|it| project.log(it) != "0\n"));
        let can = cfg!(all(target_arch = "x86_64", target_env = "gnu"));
        assert_eq!(were_warm, [false, can, can, can], "{ordeal}");
    }
}

#[test]
fn a_warm_bash_has_its_own_variables_seed_and_peak() {
    let text = "echo $key $RANDOM$RANDOM; [[ $key != hungry ]] || printf -v big %90000000s";
    let (project, keys) = (Project::new(text), ["first", "a long key", "hungry", "k"]);
    let with_key = |key| Activation { key: Key::new(key), ..activation(&[]) };
    let attempts = project.attempts(keys.map(with_key).into());
    let mut numbers = BTreeSet::new();
    for (attempt, key) in attempts.iter().zip(keys) {
        let line = project.text(&attempt.result.as_ref().unwrap()[0].content);
        assert!(numbers.insert(line.strip_prefix(key).unwrap().trim().parse::<u64>().unwrap()));
        assert_eq!(attempt.peak_memory > 80 << 20, key == "hungry", "{key}");
    }
}

#[test]
fn a_wrapper_of_bash_runs_each_time() {
    let mut project = Project::new("cd .; echo 2");
    let wrapper = project.write("tools/bash", "#!/bin/sh\necho wrapped\nexec /bin/bash \"$@\"\n");
    let path = wrapper.parent().unwrap().display().to_string();
    project.step().settings.env.insert("PATH".into(), Some(path));
    for attempt in project.attempts(vec![activation(&[]); 3]) {
        assert_eq!(project.text(&attempt.result.unwrap()[0].content), "wrapped\n2\n");
    }
}

#[test]
fn a_plain_command_has_no_shell_above_it() {
    let parent = |text: &str| Project::new(text).stdout(&[]).trim().parse::<u32>().unwrap();
    assert_eq!(parent("sh -c 'echo $PPID' | cat"), std::process::id());
    assert_eq!(parent("set -e; [ -d . ] && echo | sh -c 'echo $PPID'; :"), std::process::id());
    let scripted =
        "for i in 1 2; do if [ $((i * 2)) -gt 3 ]; then v=$(sh -c 'echo $PPID'); fi; done";
    assert_eq!(parent(&format!("{scripted}; echo $v")), std::process::id());
    assert_ne!(parent("cd .; sh -c 'echo $PPID' | cat"), std::process::id());
}
