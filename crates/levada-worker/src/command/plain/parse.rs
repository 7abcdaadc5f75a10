//! Reads commands. It accepts only what can be run, or handed over half way, with bash's result.

use super::builtins::Builtin;
use super::words::is_assignable;
use super::{Assignment, Call, Form, Joint, Link, List, Loop, Redirection, Script, Word};
use crate::command::mentions::leading_name;

/// Builtins and keywords, then programs that show the order of their environment or act on whether
/// they lead a process group.
const NEEDS_BASH: &str = ". : ! [ alias bg bind break builtin caller case cd command compgen complete \
    compopt continue coproc declare dirs disown do done echo elif else enable esac eval exec exit \
    export false fc fg fi for function getopts hash help history if in jobs kill let local logout \
    mapfile popd printf pushd pwd read readarray readonly return select set shift shopt source \
    suspend test then time times trap true type typeset ulimit umask unalias unset until wait while \
    env printenv setsid";
/// With these two, the text still fits in an argument after what a hand-over adds to each link.
const MAX_TEXT_BYTES: usize = 64 << 10;
const MAX_LINKS: usize = 256;
/// Each process of a pipeline holds a descriptor until all have ended.
const MAX_CALLS: usize = 32;
const MAX_DEPTH: usize = 16;

#[derive(Default)]
pub(super) struct Parser<'t> {
    pub text: &'t str,
    pub rest: &'t str,
    links: usize,
    depth: usize,
    /// In a loop's body, and not where the status of `break` would count.
    may_jump: bool,
    /// How many of the `$(...)` so far have a `|`.
    piped_outputs: usize,
}

impl Script {
    pub fn parse(text: &str) -> Option<Script> {
        (text.len() <= MAX_TEXT_BYTES && !text.contains('\0')).then_some(())?;
        let mut parser = Parser { text, rest: text, ..Parser::default() };
        let list = parser.list()?;
        parser.rest.is_empty().then_some(Script(list))
    }
}

impl Parser<'_> {
    pub fn position(&self) -> usize {
        self.text.len() - self.rest.len()
    }

    pub fn eat(&mut self, token: &str) -> bool {
        self.rest.strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    pub fn expect(&mut self, token: &str) -> Option<()> {
        self.eat(token).then_some(())
    }

    pub fn nested<T>(&mut self, read: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        (self.depth < MAX_DEPTH).then_some(())?;
        self.depth += 1;
        let found = read(self);
        self.depth -= 1;
        found
    }

    fn jumping<T>(&mut self, may_jump: bool, read: impl FnOnce(&mut Self) -> T) -> T {
        let before = std::mem::replace(&mut self.may_jump, may_jump);
        let found = read(self);
        self.may_jump = before;
        found
    }

    fn at_keyword(&self, keyword: &str) -> bool {
        let rest = self.rest.strip_prefix(keyword);
        rest.is_some_and(|rest| rest.is_empty() || rest.starts_with([' ', '\t', '\n', ';']))
    }

    fn keyword(&mut self, keyword: &str) -> bool {
        let is_there = self.at_keyword(keyword) && self.eat(keyword);
        self.skip_blanks();
        is_there
    }

    fn at_call_end(&self) -> bool {
        self.rest.is_empty() || self.rest.starts_with(['\n', ';', '&', '|', ')', '#'])
    }

    fn skip_blanks(&mut self) {
        while self.eat(" ") || self.eat("\t") || self.eat("\\\n") {}
    }

    fn skip_comment(&mut self) {
        self.skip_blanks();
        if self.rest.starts_with('#') {
            self.rest = &self.rest[self.rest.find('\n').unwrap_or(self.rest.len())..];
        }
    }

    fn skip_empty_lines(&mut self) {
        self.skip_comment();
        while self.eat("\n") {
            self.skip_comment();
        }
    }

    fn separator(&mut self) -> Option<()> {
        self.skip_comment();
        (self.rest.is_empty() || self.eat("\n") || self.eat(";")).then(|| self.skip_empty_lines())
    }

    /// Up to the end of the text, or a keyword that ends a list.
    fn list(&mut self) -> Option<List> {
        let (mut list, ends) = (List::new(), ["then", "elif", "else", "fi", "done", "}"]);
        self.skip_empty_lines();
        while !self.rest.is_empty() && !ends.iter().any(|end| self.at_keyword(end)) {
            list.extend(self.chain()?);
            self.separator()?;
        }
        Some(list)
    }

    fn body(&mut self) -> Option<List> {
        self.nested(Self::list).filter(|list| !list.is_empty())
    }

    fn chain(&mut self) -> Option<List> {
        let mut links = vec![self.link(Joint::None)?];
        let joints = [("&&", Joint::And), ("||", Joint::Or)];
        while let Some((_, joint)) = joints.into_iter().find(|(text, _)| self.eat(text)) {
            self.skip_empty_lines();
            links.push(self.link(joint)?);
        }
        Some(links)
    }

    /// What is between `$(` and `)`: a pipeline, and then only such links as `|| echo 0`. So no
    /// doubt arises once it has started, and it has no variables of its own.
    pub fn captured(&mut self) -> Option<List> {
        self.skip_blanks();
        let list = self.nested(Self::chain)?;
        let is_sure = |call: &Call| {
            !matches!(call.builtin, None | Some(Builtin::Test { .. }))
                && call.redirections.is_empty()
                && call.args.iter().all(|word| word.text().is_some())
        };
        for (at, link) in list.iter().enumerate() {
            let Form::Pipeline(calls) = &link.form else { return None };
            (at == 0 || calls.iter().all(is_sure)).then_some(())?;
            self.piped_outputs += usize::from(calls.len() > 1);
        }
        Some(list)
    }

    fn link(&mut self, joint: Joint) -> Option<Link> {
        self.links += 1;
        (self.links <= MAX_LINKS).then_some(())?;
        let (start, piped_before) = (self.position(), self.piped_outputs);
        let is_negated = self.keyword("!");
        let form = self.jumping(self.may_jump && !is_negated, Self::form)?;
        let span = start..self.position();
        // Bash may get one call of such a pipeline, and its versions differ on which line that is.
        let has_vague_lines = matches!(form, Form::Pipeline(_) | Form::Assign { .. })
            && self.piped_outputs > piped_before
            && self.text[span.clone()].contains('\n');
        (!has_vague_lines).then_some(Link { joint, is_negated, form, span })
    }

    fn form(&mut self) -> Option<Form> {
        let start = self.position();
        match () {
            _ if self.keyword("if") => self.conditional(),
            _ if self.keyword("for") => self.repetition(start).map(Form::For),
            _ if self.keyword("{") => self.body().filter(|_| self.keyword("}")).map(Form::Group),
            _ if self.may_jump && self.keyword("break") => Some(Form::Break),
            _ if self.may_jump && self.keyword("continue") => Some(Form::Continue),
            _ => {
                let exports = self.keyword("export");
                let assignments = self.assignments()?;
                match self.at_call_end() && !assignments.is_empty() {
                    true => Some(Form::Assign { assignments, exports }),
                    false if exports => None,
                    false => self.pipeline(start, assignments).map(Form::Pipeline),
                }
            }
        }
    }

    fn conditional(&mut self) -> Option<Form> {
        let mut arms = Vec::new();
        while arms.is_empty() || self.keyword("elif") {
            let condition = self.jumping(false, Self::body).filter(|_| self.keyword("then"))?;
            arms.push((condition, self.body()?));
        }
        let otherwise = if self.keyword("else") { self.body()? } else { List::new() };
        self.keyword("fi").then_some(Form::If { arms, otherwise })
    }

    fn repetition(&mut self, start: usize) -> Option<Loop> {
        let name = leading_name(self.rest).filter(|name| is_assignable(name, None))?;
        (self.keyword(name) && self.keyword("in")).then_some(())?;
        let (mut words, words_start) = (Vec::new(), self.position());
        while !self.at_call_end() {
            words.push(self.word()?);
            self.skip_blanks();
        }
        let words_span = words_start..self.position();
        // A hand-over moves the words, which must not change the line that messages give.
        (!self.text[start..words_span.end].contains('\n')).then_some(())?;
        self.separator().filter(|()| self.keyword("do"))?;
        let body = self.jumping(true, Self::body).filter(|_| self.keyword("done"))?;
        Some(Loop { name: name.into(), words, body, span: start..self.position(), words_span })
    }

    /// None of them can see an earlier one, so they can all be made at once, or not at all.
    fn assignments(&mut self) -> Option<Vec<Assignment>> {
        let mut assignments = Vec::new();
        while let Some(name) = leading_name(self.rest)
            && let Some(rest) = self.rest[name.len()..].strip_prefix('=')
        {
            self.rest = rest;
            let value = if self.at_word_end() { Word::default() } else { self.word()? };
            let is_blind = assignments.is_empty() || !may_see(&value, &assignments);
            (is_blind && is_assignable(name, value.text())).then_some(())?;
            assignments.push((name.to_owned(), value));
            self.skip_blanks();
        }
        Some(assignments)
    }

    /// The only builtin that may be part of a longer one is an `echo` or `printf` that feeds it.
    fn pipeline(&mut self, start: usize, assignments: Vec<Assignment>) -> Option<Vec<Call>> {
        let mut calls = vec![self.call(start, assignments)?];
        while calls.len() < MAX_CALLS && !self.rest.starts_with("||") && self.eat("|") {
            self.skip_empty_lines();
            let (start, assignments) = (self.position(), self.assignments()?);
            calls.push(self.call(start, assignments).filter(|call| call.builtin.is_none())?);
        }
        let Call { builtin, redirections, .. } = &calls[0];
        let is_feeder =
            matches!(builtin, Some(Builtin::Echo | Builtin::Printf)) && redirections.is_empty();
        // There, a `$(...)` would run beside the other calls.
        let may_be_piped = || !calls.iter().flat_map(Call::words).any(Word::runs_commands);
        (calls.len() == 1 || ((builtin.is_none() || is_feeder) && may_be_piped())).then_some(calls)
    }

    fn call(&mut self, start: usize, assignments: Vec<Assignment>) -> Option<Call> {
        let (mut args, mut redirections) = (Vec::new(), Vec::new());
        while !self.at_call_end() {
            let after_digits = self.rest.trim_start_matches(|c: char| c.is_ascii_digit());
            match after_digits.starts_with(['<', '>']) {
                true => redirections.push(self.redirection()?),
                false => args.push(self.word()?),
            }
            self.skip_blanks();
        }
        let program = args.first()?.text()?.to_owned();
        let builtin = Builtin::of(&Vec::from_iter(args.iter().map(Word::text)));
        let needs_bash = match builtin {
            Some(_) => !assignments.is_empty(),
            None => {
                program.is_empty()
                    || program.contains(['=', '%'])
                    || NEEDS_BASH.split_whitespace().any(|name| name == program)
            }
        };
        let mut paths = redirections.iter().filter_map(Redirection::path);
        (!needs_bash && !paths.any(|path| may_see(path, &assignments))).then_some(())?;
        let lines_before = "\n".repeat(self.text[..start].matches('\n').count());
        let source = lines_before + &self.text[start..self.position()];
        Some(Call { program, builtin, assignments, args, redirections, source })
    }

    fn redirection(&mut self) -> Option<Redirection> {
        if self.eat("<") {
            return Some(Redirection::Read(self.path()?));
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
        Some(Redirection::Write { descriptor, path: self.path()?, append })
    }

    fn path(&mut self) -> Option<Word> {
        self.skip_comment();
        self.word()
    }
}

/// Whether its value could depend on these, or on anything else that its call has done so far.
fn may_see(word: &Word, assignments: &[Assignment]) -> bool {
    word.runs_commands()
        || word.variables().any(|used| assignments.iter().any(|(name, _)| name == used))
}
