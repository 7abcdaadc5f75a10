//! Scripts drawn from the grammar of plain commands, with awkward values, against a new bash.
//!
//! `LEVADA_TEST_SEEDS=1000..9000` tries others.

use crate::like_bash::FORCES_NEW_BASH;
use crate::project::*;
use levada_model::plan::Collected;
use levada_worker::plain::Script;

const PARAMS: [(&str, &str); 7] = [
    ("n", "7"),
    ("m", "-3"),
    ("path", "in/a.b_R1.fq.gz"),
    ("spaced", " p  q\n"),
    ("empty", ""),
    ("star", "f*"),
    ("odd", "é\u{1}\\n'\u{7f}%s\""),
];

/// Each `<rule>` is replaced by one of its choices, which ` ¦ ` divides. Those after ` ¦¦ ` are
/// likely to be in doubt or to fail, and are drawn once in `rarity` times. Deep down, a rule takes
/// its first choice.
const GRAMMAR: &str = r#"
script: a=1; b=w<sep>i=2 c=<text><sep><list><sep><list><sep>echo "$a|$b|$c|$i|$n"; <environment>
sep: ;  ¦ <nl> ¦  # note<nl><nl> ¦ ; \<nl>
list: <chain> ¦ <chain><sep><chain> ¦ <chain><sep><chain><sep><chain>
chain: <command> ¦ <command> ¦ <command> ¦ <test> && <command> ¦ <test> ||<nl><command> ¦ <test> && <command> || <command> ¦ ! <command>
command: <simple> ¦ <simple> ¦ <assign> ¦ <assign> ¦ <if> ¦ <for> ¦ { <list><sep>}
if: if <test><sep>then <list><sep>fi ¦ if <condition><sep>then<nl><chain><sep>else <chain><sep>fi ¦ if <test>; then <chain><sep>elif <condition>; then <chain><sep>fi
condition: <test> ¦ <test><sep><test> ¦ <chain> ¦ { false; <test>; }
for: for <counter> in <items><sep>do <list><sep>done ¦ for i in 1 2 3; do<nl><chain><sep><test> && <jump><sep><chain><sep>done
counter: i ¦ i ¦ b ¦ n
items: 1 0 ¦ <word> <word> ¦ $(seq 2) ¦ $empty ¦ 3 <number> ¦¦ 1 $star 2 ¦ 1 x 2
jump: break ¦ continue ¦ { echo last; break; }
assign: a=<number> ¦ <string>=<word> ¦ <string>=<output> ¦ a=$((a + 1)) b=<text> ¦ n=<number> ¦ export <string>=<word> ¦ i=<number> ¦ c=
string: b ¦ c
simple: echo <word> ¦ echo <word> \<nl> <word> <to> ¦ printf <format> <word> <word> ¦ printf '%d,%03d\n' <number> <number> ¦ <show> <word> <word> <to> ¦ c=<word> <environment> ¦ <pipeline> ¦ : <word> ¦¦ <failure> ¦ exit 0 ¦ exit 5 ¦ no-shebang <word> ¦ echo <word> > <word>
show: /usr/bin/printf '[%s]'
environment: sh -c 'echo "${a-},${b-},${c-},${i-},$n,$SHLVL"'
failure: false ¦ missing <word> ¦ sh -c 'exit 3' ¦ cat < absent ¦ cat /dev/null | missing ¦ cat /dev/null | cat > no/f
pipeline: echo <calm> | cat ¦ printf '%s\n' <calm> <calm> | LC_ALL=C sort |<nl>cat <to> ¦ <show> <calm> | wc -c ¦¦ no-shebang <calm> | cat ¦ cat /dev/null | no-shebang <calm>
to:  ¦  ¦ >> f1 ¦ > "f$a" ¦ >&2 ¦ 2>&1 ¦¦ > /dev/stderr ¦ > $spaced
format: '%s\n' ¦ '%s\t%s%%\\' ¦ "<%s>" ¦ fixed ¦¦ "$odd" ¦ %d
test: [ <number> <comparison> <number> ] ¦ true ¦ false ¦ [ "$b" = <text> ] ¦ test -n "<variable>" ¦ [ ! -s f1 ] ¦ ! [ $i -gt 1 ] ¦ [ ! $a -eq 1 ] ¦ c=$(<inner>) ¦ grep -qs w f1 ¦¦ [ <word> <comparison> 1 ] ¦ [ <word> ] ¦ <failure>
comparison: -eq ¦ -ne ¦ -lt ¦ -le ¦ -gt ¦ -ge
word: <calm> ¦ <calm> ¦ <number> ¦ <output> ¦ "<output>" ¦ <calm><calm> ¦ <output><calm>
calm: <text> ¦ <variable> ¦ "<variable>" ¦ "<variable> <variable>"
text: w ¦ 'x  y' ¦ "" ¦ 12 ¦ -x ¦ '<nl>' ¦¦ -n ¦ '*' ¦ 010 ¦ c=5 ¦ '1 +'
variable: $a ¦ ${b} ¦ ${c} ¦ ${spaced} ¦ ${empty} ¦ ${path<trim><pattern>} ¦ ${b<trim><pattern>} ¦ ${unset:-d} ¦ ${c:-} ¦¦ ${star} ¦ ${odd} ¦ ${unset} ¦ ${unset%a}
trim: % ¦ %% ¦ # ¦ ##
pattern: .* ¦ *. ¦ */ ¦ .gz ¦ _R1*.gz ¦ * ¦ in ¦ *.*. ¦ w ¦ 
number: 2 ¦ $a ¦ "$i" ¦ $m ¦ $((<sum>)) ¦ $(( <sum> )) ¦¦ 300 ¦ $b
sum: <operand> ¦ <operand><operator><operand> ¦ <operand> <operator> <operand> <operator> <operand>
operator: + ¦ - ¦ * ¦ / ¦ %
operand: 5 ¦ a ¦ $i ¦ n ¦ m ¦ $m ¦ ( <sum> ) ¦ (-a) ¦ $(<count>) ¦¦ 0 ¦ b ¦ $c ¦ unset ¦ 9223372036854775807 ¦ $(<inner>)
count: echo 4 ¦ sh -c 'echo >> ran; wc -l < ran' ¦ echo $a | cat
output: $(<inner>) ¦ $(<inner> || true) ¦ $( <inner> && echo yes || echo no )
inner: <count> ¦ echo <word> ¦ <show> <word> ¦ printf 'x\n\ny\n\n' ¦ <environment> ¦ echo <calm> | cat ¦ sh -c 'echo o; echo e >&2' ¦ false ¦ ! true ¦¦ <failure> ¦ exit 4 ¦ /usr/bin/printf 'a\0b\n' ¦ <show> $star ¦ /usr/bin/printf '\377 *'
"#;

fn draw(rule: &str, depth: usize, rarity: u8, random: &mut fastrand::Rng) -> Option<String> {
    if rule == "nl" {
        return Some("\n".into());
    }
    let line = GRAMMAR.lines().find_map(|line| line.strip_prefix(rule)?.strip_prefix(": "))?;
    let (usual, rare) = line.split_once(" ¦¦ ").unwrap_or((line, line));
    let choices = Vec::from_iter(if random.u8(..rarity) == 0 { rare } else { usual }.split(" ¦ "));
    let is_deep = depth > 7 && ["list", "chain", "command", "condition"].contains(&rule);
    let chosen = if is_deep || depth > 16 { choices[0] } else { random.choice(choices)? };
    let mut pieces = chosen.split('<');
    let mut text = pieces.next()?.to_owned();
    for piece in pieces {
        let inner = piece.split_once('>');
        let drawn =
            inner.and_then(|(rule, rest)| Some(draw(rule, depth + 1, rarity, random)? + rest));
        text += &drawn.unwrap_or_else(|| format!("<{piece}"));
    }
    Some(text)
}

/// Its log, its status or the digest of its output, and whether any bash was started.
fn run(text: &str, keeps_files: bool) -> (String, String, bool) {
    let mut project = Project::new(text);
    if keeps_files {
        project = project.out("", Collected::Path(".".into()), false);
    }
    let started = project.dir.path().join("started");
    let wrapper = format!("#!/bin/sh\n: > '{}'\nexec /bin/bash \"$@\"\n", started.display());
    project.write("tools/bash", &wrapper);
    project.write("bin/no-shebang", "echo \"$*\" \"${b-}\"\n");
    let path = format!("{}/tools:/usr/bin:/bin", project.dir.path().display());
    project.step().settings.env.insert("PATH".into(), Some(path));
    project.step().params.extend(PARAMS.map(|(name, value)| (name.into(), value.into())));
    let attempt = project.attempt(&[]);
    let result = match &attempt.result {
        Ok(outputs) if keeps_files => outputs[0].content.digest.to_string(),
        Ok(outputs) => {
            format!("{} {}", outputs[0].content.digest, project.text(&outputs[0].content))
        }
        Err(failure) => format!("{:?}", failure.cause),
    };
    (project.log(&attempt), result, started.exists())
}

#[test]
fn random_scripts_cannot_be_told_from_bash() {
    let seeds = std::env::var("LEVADA_TEST_SEEDS").unwrap_or("0..100".into());
    let (first, end) = seeds.split_once("..").unwrap();
    let (mut all, mut without_shell, mut handed_over) = (0, 0, 0);
    for seed in first.parse().unwrap()..end.parse().unwrap() {
        let mut random = fastrand::Rng::with_seed(seed);
        let rarity = random.u8(4..40);
        let texts = std::iter::repeat_with(|| draw("script", 0, rarity, &mut random).unwrap());
        let text = texts.take(500).find(|text| Script::parse(text).is_some()).unwrap();
        let (log, result, used_bash) = run(&format!("\n{text}"), seed % 2 == 0);
        let expected = run(&format!("{FORCES_NEW_BASH}\n{text}"), seed % 2 == 0);
        assert_eq!((log, result, true), expected, "seed {seed}:\n{text}");
        all += 1;
        *(if used_bash { &mut handed_over } else { &mut without_shell }) += 1;
    }
    println!("of {all}, {without_shell} had no shell and {handed_over} were handed over");
    assert!(without_shell > all / 4 && handed_over > all / 5);
}
