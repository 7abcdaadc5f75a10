//! The part of bash that needs no shell: programs and a few builtins, with quoted words, variables
//! and redirections, joined by `|`, `&&`, `||`, `;` and newlines. Anything else, and anything in
//! doubt, does not parse.

use super::builtins::Builtin;
use super::mentions::{is_shell_variable, leading_name};
use crate::environment::Variables;

/// Builtins and keywords, then programs that show the order of their environment or act on whether
/// they lead a process group.
const NEEDS_BASH: &str = ". : ! [ alias bg bind break builtin caller case cd command compgen complete \
    compopt continue coproc declare dirs disown do done echo elif else enable esac eval exec exit \
    export false fc fg fi for function getopts hash help history if in jobs kill let local logout \
    mapfile popd printf pushd pwd read readarray readonly return select set shift shopt source \
    suspend test then time times trap true type typeset ulimit umask unalias unset until wait while \
    env printenv setsid";
/// Each stays a zombie until the activation ends, and holds a descriptor.
const MAX_CALLS: usize = 32;

#[derive(Debug)]
pub struct Script(pub Vec<Chain>);
pub type Chain = Vec<Link>;
pub type Pipeline = Vec<Call>;

#[derive(Debug)]
pub struct Link {
    /// It follows `||`, and not `&&`.
    pub needs_failure: bool,
    pub pipeline: Pipeline,
}

#[derive(Debug)]
pub struct Call {
    pub program: String,
    pub builtin: Option<Builtin>,
    pub args: Vec<Word>,
    pub redirections: Vec<Redirection>,
    /// Its own text, after enough empty lines for bash's messages to have the right number.
    pub source: String,
}

#[derive(Debug)]
pub enum Redirection {
    Read(Word),
    Write { descriptor: usize, path: Word, append: bool },
    Copy { descriptor: usize, of: usize },
}

#[derive(Debug, Default)]
pub struct Word(Vec<Part>);

#[derive(Debug)]
enum Part {
    Text(String),
    Variable { name: String, quoted: bool },
}

impl Script {
    pub fn parse(text: &str) -> Option<Script> {
        let mut parser = Parser { text, rest: text, calls: 0 };
        let mut chains = Vec::new();
        while parser.skip_empty_lines() {
            chains.push(parser.chain()?);
            (parser.rest.is_empty() || parser.eat("\n") || parser.eat(";")).then_some(())?;
        }
        Some(Script(chains))
    }

    pub fn calls(&self) -> impl Iterator<Item = &Call> {
        self.0.iter().flatten().flat_map(|link| &link.pipeline)
    }

    /// Each use of a variable.
    pub fn variables(&self) -> impl Iterator<Item = &str> {
        let words = self.calls().flat_map(|call| {
            call.args.iter().chain(call.redirections.iter().filter_map(Redirection::path))
        });
        words.flat_map(|word| &word.0).filter_map(|part| match part {
            Part::Variable { name, .. } => Some(name.as_str()),
            Part::Text(_) => None,
        })
    }

    /// Whether it is programs alone, each of which runs unless one fails.
    pub fn is_straight(&self) -> bool {
        self.calls().all(|call| call.builtin.is_none())
            && self.0.iter().flatten().all(|link| !link.needs_failure)
    }

    /// How often it has `< "$name"`.
    pub fn reads_of(&self, name: &str) -> usize {
        let is_read = |redirection: &&Redirection| matches!(redirection, Redirection::Read(path) if path.sole_variable() == Some(name));
        self.calls().flat_map(|call| &call.redirections).filter(is_read).count()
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
    /// `None` if it has a variable.
    fn text(&self) -> Option<&str> {
        match &self.0[..] {
            [Part::Text(text)] => Some(text),
            _ => None,
        }
    }

    pub fn sole_variable(&self) -> Option<&str> {
        match &self.0[..] {
            [Part::Variable { name, .. }] => Some(name),
            _ => None,
        }
    }

    /// `None` where bash would split it, drop it, match it against files or find it unset.
    pub fn expand(&self, variables: &Variables) -> Option<Vec<u8>> {
        let mut bytes = Vec::new();
        for part in &self.0 {
            bytes.extend_from_slice(match part {
                Part::Text(text) => text.as_bytes(),
                Part::Variable { name, quoted } => variables.get(name).filter(|value| {
                    let is_inert = |byte: &u8| !b" \t\n*?[\\(".contains(byte);
                    *quoted || (!value.is_empty() && value.iter().all(is_inert))
                })?,
            });
        }
        Some(bytes)
    }

    fn push(&mut self, text: &str) {
        match self.0.last_mut() {
            Some(Part::Text(last)) => last.push_str(text),
            _ => self.0.push(Part::Text(text.into())),
        }
    }
}

struct Parser<'t> {
    text: &'t str,
    rest: &'t str,
    calls: usize,
}

impl<'t> Parser<'t> {
    fn eat(&mut self, token: &str) -> bool {
        self.rest.strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn take_character(&mut self) -> Option<&'t str> {
        let taken;
        (taken, self.rest) = self.rest.split_at(self.rest.chars().next()?.len_utf8());
        Some(taken)
    }

    fn at_word_end(&self) -> bool {
        self.rest.is_empty() || self.rest.starts_with([' ', '\t', '\n', ';', '&', '|', '<', '>'])
    }

    fn skip_blanks(&mut self) {
        while self.eat(" ") || self.eat("\t") || self.eat("\\\n") {}
        if self.rest.starts_with('#') {
            self.rest = &self.rest[self.rest.find('\n').unwrap_or(self.rest.len())..];
        }
    }

    /// Says whether anything is left.
    fn skip_empty_lines(&mut self) -> bool {
        self.skip_blanks();
        while self.eat("\n") {
            self.skip_blanks();
        }
        !self.rest.is_empty()
    }

    fn chain(&mut self) -> Option<Chain> {
        let mut links = vec![Link { needs_failure: false, pipeline: self.pipeline()? }];
        while let Some(joint) = ["&&", "||"].into_iter().find(|joint| self.eat(joint)) {
            self.skip_empty_lines();
            links.push(Link { needs_failure: joint == "||", pipeline: self.pipeline()? });
        }
        Some(links)
    }

    /// The only builtin that may be part of a longer one is an `echo` that feeds it.
    fn pipeline(&mut self) -> Option<Pipeline> {
        let mut calls = vec![self.call()?];
        while !self.rest.starts_with("||") && self.eat("|") {
            self.skip_empty_lines();
            calls.push(self.call().filter(|call| call.builtin.is_none())?);
        }
        let Call { builtin, redirections, .. } = &calls[0];
        let is_feeder = *builtin == Some(Builtin::Echo) && redirections.is_empty();
        (calls.len() == 1 || builtin.is_none() || is_feeder).then_some(calls)
    }

    fn call(&mut self) -> Option<Call> {
        self.calls += 1;
        (self.calls <= MAX_CALLS).then_some(())?;
        let start = self.text.len() - self.rest.len();
        let (mut args, mut redirections) = (Vec::new(), Vec::new());
        while !self.rest.is_empty() && !self.rest.starts_with(['\n', ';', '&', '|']) {
            let after_digits = self.rest.trim_start_matches(|c: char| c.is_ascii_digit());
            match after_digits.starts_with(['<', '>']) {
                true => redirections.push(self.redirection()?),
                false => args.push(self.word()?),
            }
            self.skip_blanks();
        }
        let program = args.first()?.text()?.to_owned();
        let builtin = Builtin::of(&Vec::from_iter(args.iter().map(Word::text)));
        let is_special = program.is_empty()
            || program.contains(['=', '%'])
            || NEEDS_BASH.split_whitespace().any(|name| name == program);
        let lines_before = "\n".repeat(self.text[..start].matches('\n').count());
        let source = lines_before + &self.text[start..self.text.len() - self.rest.len()];
        (builtin.is_some() || !is_special).then_some(Call {
            program,
            builtin,
            args,
            redirections,
            source,
        })
    }

    fn redirection(&mut self) -> Option<Redirection> {
        if self.eat("<") {
            self.skip_blanks();
            return Some(Redirection::Read(self.word()?));
        }
        let descriptor = match () {
            _ if self.eat("2>") => 2,
            _ if self.eat("1>") || self.eat(">") => 1,
            _ => return None,
        };
        if let Some((_, of)) = [("&1", 1), ("&2", 2)].into_iter().find(|(text, _)| self.eat(text)) {
            let is_whole = self.at_word_end() && !self.rest.starts_with(['<', '>']);
            return is_whole.then_some(Redirection::Copy { descriptor, of });
        }
        let append = self.eat(">");
        self.skip_blanks();
        Some(Redirection::Write { descriptor, path: self.word()?, append })
    }

    fn word(&mut self) -> Option<Word> {
        let (mut word, start) = (Word::default(), self.rest);
        while !self.at_word_end() {
            match self.take_character()? {
                "'" => {
                    let text;
                    (text, self.rest) = self.rest.split_once('\'')?;
                    word.push(text);
                }
                "\"" => self.double_quoted(&mut word)?,
                "$" => word.0.push(self.variable(false)?),
                // As words of their own, these are no pattern. `!` is a keyword only as the first.
                c @ ("[" | "]" | "!") if word.0.is_empty() && self.at_word_end() => word.push(c),
                "!" if word.0.is_empty() && self.rest.starts_with('=') => word.push("!"),
                "\\" => word.push(self.take_character().filter(|&c| c != "\n")?),
                c if c.starts_with(|c: char| c.is_alphanumeric() || "_-./:,+@%=^#".contains(c)) => {
                    word.push(c);
                }
                _ => return None,
            }
        }
        // In `> 2>x`, the digit starts another redirection.
        let is_number = start[..start.len() - self.rest.len()].bytes().all(|b| b.is_ascii_digit());
        let is_descriptor = is_number && self.rest.starts_with(['<', '>']);
        (!word.0.is_empty() && !is_descriptor).then_some(word)
    }

    fn double_quoted(&mut self, word: &mut Word) -> Option<()> {
        if self.rest.starts_with('"') {
            word.push("");
        }
        loop {
            match self.take_character()? {
                "\"" => return Some(()),
                "`" => return None,
                "$" => word.0.push(self.variable(true)?),
                "\\" if self.rest.starts_with('\n') => return None,
                "\\" if self.rest.starts_with(['$', '`', '"', '\\']) => {
                    word.push(self.take_character()?);
                }
                c => word.push(c),
            }
        }
    }

    fn variable(&mut self, quoted: bool) -> Option<Part> {
        let braced = self.eat("{");
        let name = leading_name(self.rest).filter(|name| !is_shell_variable(name))?;
        self.eat(name);
        (!braced || self.eat("}")).then(|| Part::Variable { name: name.into(), quoted })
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
        ] {
            assert!(Script::parse(text).is_some(), "{text}");
        }
    }

    #[test]
    fn the_rest_goes_to_bash() {
        let texts = "echo -e 1\nset -x\na | echo\n[ a -nt b ]\n[[ a ]]\ncat *\na &\nA=1 b\ncat <<E\ncat $(a)\ncat ~\ncat {a,b}\n\
            cat 3>x\ncat $1\ncat $RANDOM\ncat 'x\n> x\n$a b\na;;\n! a\na |& b\na &> b\na >| b";
        for text in texts.lines() {
            assert!(Script::parse(text).is_none(), "{text}");
        }
    }
}
