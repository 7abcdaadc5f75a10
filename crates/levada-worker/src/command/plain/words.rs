//! Reads words: their quotes, and all that starts with `$`.

use super::parse::Parser;
use super::{Edit, Expansion, Part, Word};
use crate::command::mentions::{is_shell_variable, leading_name};

/// A script can read these if they are given. But bash or Levada may set them where they are not,
/// or bash acts when they are assigned. Each stands for all names that start so.
const HEEDED: &str = "CHILD_MAX COLUMNS COMP_ FUNCNEST HISTCONTROL HISTFILE HISTIGNORE HISTSIZE \
    HISTTIMEFORMAT HOSTFILE IGNOREEOF LANG LC_ LEVADA_GROUP LINES MAIL PATH SHELL TERM TEXTDOMAIN \
    TMOUT auto_resume histchars ignoreeof";

fn is_heeded(name: &str) -> bool {
    is_shell_variable(name) || HEEDED.split_whitespace().any(|start| name.starts_with(start))
}

/// `value` is there if the text spells it out. Bash warns of a locale that the machine lacks.
pub(super) fn is_assignable(name: &str, value: Option<&str>) -> bool {
    !is_heeded(name) || (value == Some("C") && (name == "LANG" || name.starts_with("LC_")))
}

impl<'t> Parser<'t> {
    fn take_character(&mut self) -> Option<&'t str> {
        let taken;
        (taken, self.rest) = self.rest.split_at(self.rest.chars().next()?.len_utf8());
        Some(taken)
    }

    pub fn at_word_end(&self) -> bool {
        let ends = [' ', '\t', '\n', ';', '&', '|', '<', '>', ')'];
        self.rest.is_empty() || self.rest.starts_with(ends)
    }

    pub fn word(&mut self) -> Option<Word> {
        let (mut word, start) = (Word::default(), self.rest);
        while !self.at_word_end() {
            match self.take_character()? {
                "'" => {
                    let text;
                    (text, self.rest) = self.rest.split_once('\'')?;
                    word.push(text);
                }
                "\"" => self.double_quoted(&mut word)?,
                "$" => word.0.push(Part::Expansion { of: self.expansion()?, quoted: false }),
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
                "$" => word.0.push(Part::Expansion { of: self.expansion()?, quoted: true }),
                "\\" if self.rest.starts_with('\n') => return None,
                "\\" if self.rest.starts_with(['$', '`', '"', '\\']) => {
                    word.push(self.take_character()?);
                }
                c => word.push(c),
            }
        }
    }

    /// What follows a `$`.
    pub fn expansion(&mut self) -> Option<Expansion> {
        let (expansion, end) = match () {
            _ if self.eat("((") => (Expansion::Arithmetic(self.arithmetic()?), "))"),
            _ if self.eat("(") => {
                let start = self.position();
                (Expansion::Output(self.captured()?, start), ")")
            }
            _ if self.eat("{") => {
                let name = self.name()?;
                let edit = if self.rest.starts_with('}') { None } else { Some(self.edit(name)?) };
                (Expansion::Variable(name.into(), edit), "}")
            }
            _ => (Expansion::Variable(self.name()?.into(), None), ""),
        };
        self.expect(end).map(|()| expansion)
    }

    pub fn name(&mut self) -> Option<&'t str> {
        leading_name(self.rest).filter(|name| !is_shell_variable(name) && self.eat(name))
    }

    fn edit(&mut self, name: &str) -> Option<Edit> {
        let operator = [":-", "%%", "%", "##", "#"].into_iter().find(|it| self.eat(it))?;
        let is_simple = |c: char| c.is_ascii_alphanumeric() || "_-./:,+@=*".contains(c);
        let text = self.rest[..self.rest.find(|c| !is_simple(c))?].to_owned();
        self.eat(&text);
        if operator == ":-" {
            return (!is_heeded(name)).then_some(Edit::Default(text));
        }
        let (is_suffix, is_longest) = (operator.starts_with('%'), operator.len() == 2);
        Some(Edit::Trim { pattern: text, is_suffix, is_longest })
    }
}

impl Word {
    fn push(&mut self, text: &str) {
        match self.0.last_mut() {
            Some(Part::Text(last)) => last.push_str(text),
            _ => self.0.push(Part::Text(text.into())),
        }
    }
}
