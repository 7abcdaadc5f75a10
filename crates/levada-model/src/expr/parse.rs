//! The grammar of conditions, with Python's precedence.

use super::lex::{Token, tokens};
use super::{Mention, SyntaxError};
use serde_json::Value;
use std::ops::Range;

const MAX_BYTES: usize = 16 * 1024;
const MAX_NESTING: usize = 32;

pub struct Term {
    pub form: Form,
    pub range: Range<usize>,
}

/// Chains are lists, so that only nesting makes the tree deep.
pub enum Form {
    Literal(Value),
    List(Vec<Term>),
    Key,
    Meta,
    Params,
    Input(String),
    /// `a.b[0]`: a term, then what is taken from it in turn.
    Path(Box<Term>, Vec<Term>),
    Call(Function, Box<Term>),
    Negate(Box<Term>),
    Not(Box<Term>),
    And(Vec<Term>),
    Or(Vec<Term>),
    Compare(Box<Term>, Vec<(Comparison, Term)>),
    Calculate(Box<Term>, Vec<(Arithmetic, Term)>),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Function {
    Len,
    Int,
    Float,
    Str,
    Abs,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Comparison {
    Equal,
    Unequal,
    Less,
    AtMost,
    Greater,
    AtLeast,
    In,
    NotIn,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    Divide,
    FloorDivide,
    Remainder,
}

/// Longer spellings come before those that they start with.
type Operators<T> = &'static [(&'static [&'static str], T)];

const COMPARISONS: Operators<Comparison> = &[
    (&["=="], Comparison::Equal),
    (&["!="], Comparison::Unequal),
    (&["<"], Comparison::Less),
    (&["<="], Comparison::AtMost),
    (&[">"], Comparison::Greater),
    (&[">="], Comparison::AtLeast),
    (&["in"], Comparison::In),
    (&["not", "in"], Comparison::NotIn),
    (&["is", "not"], Comparison::Unequal),
    (&["is"], Comparison::Equal),
];
const SUMS: Operators<Arithmetic> = &[(&["+"], Arithmetic::Add), (&["-"], Arithmetic::Subtract)];
const PRODUCTS: Operators<Arithmetic> = &[
    (&["*"], Arithmetic::Multiply),
    (&["/"], Arithmetic::Divide),
    (&["//"], Arithmetic::FloorDivide),
    (&["%"], Arithmetic::Remainder),
];

type Parsed = Result<Term, SyntaxError>;

pub fn parse(text: &str) -> Parsed {
    if text.len() > MAX_BYTES {
        let message = format!("it is longer than the limit of {MAX_BYTES} bytes");
        return Err(SyntaxError { message, range: 0..text.len() });
    }
    let mut parser = Parser { text, tokens: tokens(text)?, next: 0, depth: 0 };
    let term = parser.or()?;
    match parser.tokens[parser.next].0 {
        Token::End => Ok(term),
        _ => Err(parser.expected("an operator, such as `and` or `==`")),
    }
}

struct Parser<'a> {
    text: &'a str,
    tokens: Vec<(Token, Range<usize>)>,
    /// Never passes `End`.
    next: usize,
    depth: usize,
}

impl<'a> Parser<'a> {
    fn range(&self) -> Range<usize> {
        self.tokens[self.next].1.clone()
    }

    fn written(&self) -> &'a str {
        &self.text[self.range()]
    }

    fn expected(&self, what: &str) -> SyntaxError {
        let message = match self.written() {
            "" => format!("expected {what} at its end"),
            found => format!("expected {what}, but found `{found}`"),
        };
        SyntaxError { message, range: self.range() }
    }

    /// Passes these tokens, if they come next.
    fn take(&mut self, words: &[&str]) -> bool {
        let coming = self.tokens[self.next..].iter().map(|(_, range)| &self.text[range.clone()]);
        let found = coming.take(words.len()).eq(words.iter().copied());
        self.next += if found { words.len() } else { 0 };
        found
    }

    fn close(&mut self, bracket: &str) -> Result<(), SyntaxError> {
        if self.take(&[bracket]) { Ok(()) } else { Err(self.expected(&format!("`{bracket}`"))) }
    }

    /// A term from `start` to the last token that was passed.
    fn term(&self, start: usize, form: Form) -> Term {
        Term { form, range: start..self.tokens[self.next - 1].1.end }
    }

    fn nested(&mut self, parse: fn(&mut Self) -> Parsed) -> Parsed {
        if self.depth == MAX_NESTING {
            let message = format!("it nests deeper than the limit of {MAX_NESTING}");
            return Err(SyntaxError { message, range: self.range() });
        }
        self.depth += 1;
        let term = parse(self);
        self.depth -= 1;
        term
    }

    fn chain<T: Copy>(
        &mut self,
        operators: Operators<T>,
        operand: fn(&mut Self) -> Parsed,
        form: impl FnOnce(Box<Term>, Vec<(T, Term)>) -> Form,
    ) -> Parsed {
        let first = operand(self)?;
        let mut rest = Vec::new();
        while let Some(&(_, operator)) = operators.iter().find(|(words, _)| self.take(words)) {
            rest.push((operator, operand(self)?));
        }
        if rest.is_empty() {
            return Ok(first);
        }
        Ok(self.term(first.range.start, form(Box::new(first), rest)))
    }

    fn or(&mut self) -> Parsed {
        self.chain(&[(&["or"], ())], Self::and, |first, rest| Form::Or(operands(*first, rest)))
    }

    fn and(&mut self) -> Parsed {
        self.chain(&[(&["and"], ())], Self::not, |first, rest| Form::And(operands(*first, rest)))
    }

    fn not(&mut self) -> Parsed {
        let start = self.range().start;
        if !self.take(&["not"]) {
            return self.chain(COMPARISONS, Self::sum, Form::Compare);
        }
        let operand = self.nested(Self::not)?;
        Ok(self.term(start, Form::Not(Box::new(operand))))
    }

    fn sum(&mut self) -> Parsed {
        self.chain(SUMS, Self::product, Form::Calculate)
    }

    fn product(&mut self) -> Parsed {
        self.chain(PRODUCTS, Self::signed, Form::Calculate)
    }

    fn signed(&mut self) -> Parsed {
        let start = self.range().start;
        if !self.take(&["-"]) {
            return self.path();
        }
        let operand = self.nested(Self::signed)?;
        Ok(self.term(start, Form::Negate(Box::new(operand))))
    }

    fn path(&mut self) -> Parsed {
        let base = self.atom()?;
        let mut parts = Vec::new();
        loop {
            if self.take(&["."]) {
                let (Token::Word, range) = &self.tokens[self.next] else {
                    return Err(self.expected("a field's name"));
                };
                parts.push(Term {
                    form: Form::Literal(self.written().into()),
                    range: range.clone(),
                });
                self.next += 1;
            } else if self.take(&["["]) {
                parts.push(self.nested(Self::or)?);
                self.close("]")?;
            } else if parts.is_empty() {
                return Ok(base);
            } else {
                return Ok(self.term(base.range.start, Form::Path(Box::new(base), parts)));
            }
        }
    }

    fn atom(&mut self) -> Parsed {
        let start = self.range().start;
        let form = if self.take(&["("]) {
            let inner = self.nested(Self::or)?;
            match self.take(&[","]) {
                true => self.list(vec![inner], ")")?,
                false => self.close(")").map(|()| inner.form)?,
            }
        } else if self.take(&["["]) {
            self.list(Vec::new(), "]")?
        } else {
            match &self.tokens[self.next].0 {
                Token::Literal(value) => {
                    self.next += 1;
                    Form::Literal(value.clone())
                }
                Token::Word if !matches!(self.written(), "and" | "or" | "not" | "in" | "is") => {
                    self.word()?
                }
                _ => return Err(self.expected("a value")),
            }
        };
        Ok(self.term(start, form))
    }

    fn list(&mut self, mut items: Vec<Term>, bracket: &str) -> Result<Form, SyntaxError> {
        while !self.take(&[bracket]) {
            items.push(self.nested(Self::or)?);
            if !self.take(&[","]) {
                self.close(bracket)?;
                break;
            }
        }
        Ok(Form::List(items))
    }

    fn word(&mut self) -> Result<Form, SyntaxError> {
        let (word, range) = (self.written(), self.range());
        self.next += 1;
        if self.take(&["("]) {
            let function = match word {
                "len" => Function::Len,
                "int" => Function::Int,
                "float" => Function::Float,
                "str" => Function::Str,
                "abs" => Function::Abs,
                _ => {
                    let known = "there are `len`, `int`, `float`, `str` and `abs`";
                    return Err(SyntaxError {
                        message: format!("no function `{word}`; {known}"),
                        range,
                    });
                }
            };
            let argument = self.nested(Self::or)?;
            self.close(")")?;
            return Ok(Form::Call(function, Box::new(argument)));
        }
        Ok(match word {
            "true" | "True" | "TRUE" => Form::Literal(true.into()),
            "false" | "False" | "FALSE" => Form::Literal(false.into()),
            "null" | "Null" | "NULL" | "none" | "None" => Form::Literal(Value::Null),
            "key" => Form::Key,
            "meta" => Form::Meta,
            "params" => Form::Params,
            _ => Form::Input(word.into()),
        })
    }
}

fn operands(first: Term, rest: Vec<((), Term)>) -> Vec<Term> {
    std::iter::once(first).chain(rest.into_iter().map(|((), term)| term)).collect()
}

impl Term {
    pub fn find_mentions<'a>(&'a self, found: &mut Vec<(Mention<'a>, Range<usize>)>) {
        match &self.form {
            Form::Literal(_) | Form::Key | Form::Meta | Form::Params => {}
            Form::Input(name) => found.push((Mention::Input(name), self.range.clone())),
            Form::Path(base, parts) => {
                base.find_mentions(found);
                if let [Term { form: Form::Literal(Value::String(name)), range }, ..] = &parts[..] {
                    match base.form {
                        Form::Params => found.push((Mention::Param(name), range.clone())),
                        Form::Input(_) => found.push((Mention::InputField(name), range.clone())),
                        _ => {}
                    }
                }
                parts.iter().for_each(|part| part.find_mentions(found));
            }
            Form::Call(_, term) | Form::Negate(term) | Form::Not(term) => term.find_mentions(found),
            Form::List(terms) | Form::And(terms) | Form::Or(terms) => {
                terms.iter().for_each(|term| term.find_mentions(found));
            }
            Form::Compare(first, rest) => {
                first.find_mentions(found);
                rest.iter().for_each(|(_, term)| term.find_mentions(found));
            }
            Form::Calculate(first, rest) => {
                first.find_mentions(found);
                rest.iter().for_each(|(_, term)| term.find_mentions(found));
            }
        }
    }
}
