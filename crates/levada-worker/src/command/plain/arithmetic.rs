//! `$((...))` on decimal integers, with `+`, `-`, `*`, `/`, `%` and brackets.

use super::Expansion;
use super::flow::{Flow, Leave, Shell};
use super::parse::Parser;

/// From the loosest to the tightest.
const LEVELS: [&[(&str, Operator)]; 2] = [
    &[("+", i64::checked_add), ("-", i64::checked_sub)],
    &[("*", i64::checked_mul), ("/", i64::checked_div), ("%", i64::checked_rem)],
];

type Operator = fn(i64, i64) -> Option<i64>;

/// An operator comes after its operands.
#[derive(Debug)]
pub(super) enum Term {
    Number(i64),
    Operand { of: Expansion, follows_minus: bool },
    Operator(Operator),
}

impl Term {
    pub fn operand(&self) -> Option<&Expansion> {
        match self {
            Term::Operand { of, .. } => Some(of),
            _ => None,
        }
    }
}

/// Only as it would be printed: bash takes `010` for octal, and other texts for expressions.
pub(super) fn decimal(text: &[u8]) -> Option<i64> {
    let text = str::from_utf8(text).ok()?.trim_matches(' ');
    text.parse().ok().filter(|&number: &i64| itoa::Buffer::new().format(number) == text)
}

impl Parser<'_> {
    pub fn arithmetic(&mut self) -> Option<Vec<Term>> {
        let mut terms = Vec::new();
        self.nested(|parser| parser.level(0, &mut terms)).map(|()| terms)
    }

    fn level(&mut self, level: usize, terms: &mut Vec<Term>) -> Option<()> {
        let Some(operators) = LEVELS.get(level) else { return self.operand(terms) };
        self.level(level + 1, terms)?;
        while let Some((_, operator)) = operators.iter().find(|(text, _)| self.eat(text)) {
            self.level(level + 1, terms)?;
            terms.push(Term::Operator(*operator));
        }
        Some(())
    }

    fn operand(&mut self, terms: &mut Vec<Term>) -> Option<()> {
        while self.eat(" ") {}
        // `--` is an operator of its own, even where its second half comes from a value.
        let follows_minus = self.text[..self.position()].ends_with('-');
        let digits = &self.rest[..self.rest.find(|c: char| !c.is_ascii_digit())?];
        if self.eat("(") {
            terms.extend(self.arithmetic()?);
            self.expect(")")?;
        } else if !follows_minus && self.eat("-") {
            terms.push(Term::Number(0));
            self.nested(|parser| parser.operand(terms))?;
            terms.push(Term::Operator(i64::checked_sub));
        } else if self.eat("$") {
            terms.push(Term::Operand { of: self.expansion()?, follows_minus });
        } else if !digits.is_empty() && self.eat(digits) {
            terms.push(Term::Number(decimal(digits.as_bytes())?));
        } else {
            let of = Expansion::Variable(self.name()?.into(), None);
            terms.push(Term::Operand { of, follows_minus: false });
        }
        while self.eat(" ") {}
        Some(())
    }
}

impl Shell<'_, '_, '_, '_, '_> {
    pub fn calculate(&mut self, terms: &[Term]) -> Flow<i64> {
        let mut stack = Vec::new();
        for term in terms {
            let number = match term {
                Term::Number(number) => Some(*number),
                Term::Operand { of, follows_minus } => {
                    decimal(&self.expand(of)?).filter(|&number| number >= 0 || !follows_minus)
                }
                Term::Operator(operator) => {
                    stack.pop().zip(stack.pop()).and_then(|(right, left)| operator(left, right))
                }
            };
            stack.push(number.ok_or(Leave::Doubt)?);
        }
        stack.pop().ok_or(Leave::Doubt)
    }
}
