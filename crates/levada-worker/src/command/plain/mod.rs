//! The part of bash that needs no shell, as a tree. A text with anything else does not parse, and
//! bash takes over from any command that turns out to be in doubt (`hand_over.rs`).

mod arithmetic;
mod builtins;
mod direct;
mod expand;
mod flow;
mod hand_over;
mod parse;
mod words;

use arithmetic::Term;
use builtins::Builtin;
use std::ops::Range;

#[derive(Debug)]
pub struct Script(List);
type List = Vec<Link>;

#[derive(Debug)]
struct Link {
    joint: Joint,
    is_negated: bool,
    form: Form,
    span: Range<usize>,
}

/// What comes before a link: `&&`, `||`, or neither.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Joint {
    And,
    Or,
    None,
}

#[derive(Debug)]
enum Form {
    Pipeline(Vec<Call>),
    Assign { assignments: Vec<Assignment>, exports: bool },
    If { arms: Vec<(List, List)>, otherwise: List },
    For(Loop),
    Group(List),
    Break,
    Continue,
}

#[derive(Debug)]
struct Loop {
    name: String,
    words: Vec<Word>,
    body: List,
    span: Range<usize>,
    words_span: Range<usize>,
}

type Assignment = (String, Word);

#[derive(Debug)]
pub struct Call {
    program: String,
    builtin: Option<Builtin>,
    assignments: Vec<Assignment>,
    args: Vec<Word>,
    redirections: Vec<Redirection>,
    /// Its own text, after enough empty lines for bash's messages to have the right number.
    pub source: String,
}

#[derive(Debug)]
enum Redirection {
    Read(Word),
    Write { descriptor: usize, path: Word, append: bool },
    Copy { descriptor: usize, of: usize },
}

#[derive(Debug, Default)]
struct Word(Vec<Part>);

#[derive(Debug)]
enum Part {
    Text(String),
    Expansion { of: Expansion, quoted: bool },
}

#[derive(Debug)]
enum Expansion {
    Variable(String, Option<Edit>),
    /// `$(...)`, and where its list starts in the text.
    Output(List, usize),
    Arithmetic(Vec<Term>),
}

#[derive(Debug)]
enum Edit {
    Default(String),
    Trim { pattern: String, is_suffix: bool, is_longest: bool },
}

impl Script {
    /// The names of the programs that it may start.
    pub fn programs(&self) -> impl Iterator<Item = &str> {
        self.all_calls().filter(|call| call.builtin.is_none()).map(|call| call.program.as_str())
    }

    /// The calls that bash can be given on their own, which are those without `$(...)`.
    pub fn calls(&self) -> impl Iterator<Item = &Call> {
        self.all_calls().filter(|call| !call.words().any(Word::runs_commands))
    }

    /// Whether it is programs alone, with variables as they are given, and each runs unless one fails.
    pub fn is_straight(&self) -> bool {
        let is_straight = |call: &Call| {
            let mut expansions = call.words().flat_map(Word::expansions);
            call.builtin.is_none()
                && call.assignments.is_empty()
                && expansions.all(|it| matches!(it, Expansion::Variable(_, None)))
        };
        self.0.iter().all(|link| {
            matches!(&link.form, Form::Pipeline(calls) if calls.iter().all(is_straight))
                && link.joint != Joint::Or
                && !link.is_negated
        })
    }

    /// How often it has `< "$name"`.
    pub fn reads_of(&self, name: &str) -> usize {
        let is_read = |redirection: &&Redirection| matches!(redirection, Redirection::Read(path) if path.sole_variable() == Some(name));
        self.all_calls().flat_map(|call| &call.redirections).filter(is_read).count()
    }

    fn all_calls(&self) -> impl Iterator<Item = &Call> {
        links(&self.0).into_iter().flat_map(|link| match &link.form {
            Form::Pipeline(calls) => &calls[..],
            _ => &[],
        })
    }
}

/// At any depth.
fn links(list: &List) -> Vec<&Link> {
    let mut all = Vec::from_iter(list);
    for Link { form, .. } in list {
        match form {
            Form::If { arms, otherwise } => {
                let lists = arms.iter().flat_map(|(condition, body)| [condition, body]);
                all.extend(lists.chain([otherwise]).flat_map(links));
            }
            Form::For(Loop { body, .. }) | Form::Group(body) => all.extend(links(body)),
            _ => {}
        }
        for expansion in form.words().into_iter().flat_map(Word::expansions) {
            if let Expansion::Output(list, _) = expansion {
                all.extend(links(list));
            }
        }
    }
    all
}

impl Form {
    /// Its own, and not those of its lists.
    fn words(&self) -> Vec<&Word> {
        match self {
            Form::Pipeline(calls) => calls.iter().flat_map(Call::words).collect(),
            Form::Assign { assignments, .. } => assignments.iter().map(|it| &it.1).collect(),
            Form::For(Loop { words, .. }) => words.iter().collect(),
            _ => Vec::new(),
        }
    }
}

impl Call {
    fn words(&self) -> impl Iterator<Item = &Word> {
        let paths = self.redirections.iter().filter_map(Redirection::path);
        self.args.iter().chain(self.assignments.iter().map(|it| &it.1)).chain(paths)
    }
}

impl Redirection {
    fn path(&self) -> Option<&Word> {
        match self {
            Redirection::Read(path) | Redirection::Write { path, .. } => Some(path),
            Redirection::Copy { .. } => None,
        }
    }
}

impl Word {
    /// `None` if it has an expansion.
    fn text(&self) -> Option<&str> {
        match &self.0[..] {
            [Part::Text(text)] => Some(text),
            _ => None,
        }
    }

    fn sole_variable(&self) -> Option<&str> {
        match &self.0[..] {
            [Part::Expansion { of: Expansion::Variable(name, None), .. }] => Some(name),
            _ => None,
        }
    }

    /// With the operands of its arithmetic.
    fn expansions(&self) -> impl Iterator<Item = &Expansion> {
        self.0.iter().flat_map(|part| match part {
            Part::Expansion { of, .. } => of.with_operands(),
            Part::Text(_) => Vec::new(),
        })
    }

    fn variables(&self) -> impl Iterator<Item = &str> {
        self.expansions().filter_map(|expansion| match expansion {
            Expansion::Variable(name, _) => Some(name.as_str()),
            _ => None,
        })
    }

    fn runs_commands(&self) -> bool {
        self.expansions().any(|expansion| matches!(expansion, Expansion::Output(..)))
    }
}

impl Expansion {
    fn with_operands(&self) -> Vec<&Expansion> {
        let mut all = vec![self];
        if let Expansion::Arithmetic(terms) = self {
            all.extend(terms.iter().filter_map(Term::operand).flat_map(Self::with_operands));
        }
        all
    }
}

#[cfg(test)]
mod tests {
    use super::Script;

    #[test]
    fn everyday_commands_need_no_shell() {
        for text in [
            r#"tr a-z A-Z < "$x""#,
            "convert \"$image\" -resize 256x256 \\\n  small.png # why\n",
            "sort -k1,1 ${a} | uniq -c >>out 2>&1 &&\n wc -l out; cat 'o'\"ut\"",
            "set -euo pipefail\n[ ! -s $a ] || echo \"$a\" | rev; test $a != b && echo -n a >&2",
            "if ! grep -q a \"$x\"\nthen exit 3 # none\nelif [ $n -gt 1 ]; then :; else { a; }; fi",
            "s=0\nfor f in $(cat $l); do\n [ -s $f ] || continue\n s=$((s + $(wc -c < $f)))\ndone",
            "export A=${a:-1}; LC_ALL=C sort \"${x%.*}\"; printf '%s\\t%03d\\n' ${x##*/} 1",
            "n=$(zcat \"$x\" | grep -c a || true); echo \"$(basename \"$(dirname \"$x\")\")\"",
        ] {
            assert!(Script::parse(text).is_some(), "{text}");
        }
    }

    #[test]
    fn the_rest_goes_to_bash() {
        let texts = "echo -e 1\nset -x\na | echo\n[ a -nt b ]\n[[ a ]]\ncat *\na &\ncat <<E\ncat ~\n\
            cat {a,b}\ncat 3>x\ncat $1\ncat $RANDOM\ncat 'x\n> x\n$a b\na;;\n! ! a\na |& b\n\
            a &> b\na >| b\nIFS=,\nPATH=. a\nLC_ALL=$a b\nA=1 echo\nA=1 B=$A c\nA=1 b < $A\na+=1\n\
            a=1 | b\na=1 > b\nexport a\necho ${TERM:-a}\necho ${a%?}\necho $?\nexit $a\nbreak\n\
            a $(b; c)\na $(b && c)\na $(b=1)\na $(<b)\na $(b) | c\na > \"$(b)\"\na $()\na )\n\
            a $((b++))\na $((b = 1))\na $((010))\na $((2 ** 3))\na $((b) )\nprintf %f 1\n\
            if a; then fi\nif a; then b; fi > c\n{ a; } | b\n{ a }\nfor a; do b; done\n\
            for IFS in a; do b; done\nfor a in b; do ! break; done\nfi";
        for text in texts.lines() {
            assert!(Script::parse(text).is_none(), "{text}");
        }
    }

    #[test]
    fn nesting_and_length_are_bounded() {
        for (start, open, middle, close, end) in [
            ("", "{ ", "a", "; }", ""),
            ("", "a $(", "a", ")", ""),
            ("a $((", "(", "1", ")", "))"),
            ("a $((", "- ", "1", "", "))"),
            ("", "a | ", "a", "", ""),
            ("", "a; ", "a", "", ""),
        ] {
            let text = |n| [start, &open.repeat(n), middle, &close.repeat(n), end].concat();
            assert!(Script::parse(&text(3)).is_some(), "{open}");
            assert!(Script::parse(&text(5000)).is_none(), "{open}");
        }
    }

    #[test]
    fn only_programs_in_a_row_are_straight() {
        let is_straight = |text| Script::parse(text).is_some_and(|script| script.is_straight());
        assert!(is_straight("a < $x | b $y && c; d"));
        let others = "! a < $x\nx=b; a < $x\nx=b a\na $(b < $x)\na ${x%b}\na $((x))\n{ a; }\n\
            if a; then b < $x; fi\nfor x in b; do a < $x; done\na || b\necho";
        for text in others.lines() {
            assert!(Script::parse(text).is_some() && !is_straight(text), "{text}");
        }
    }
}
