//! The grammar of queries. Prefix operators bind tightest, then `&`, `|` and `->`.

use super::lex::{Token, tokens};
use super::{Comparison, Course, Formula, Path, Question};
use crate::net::merged;
use crate::{Arcs, Mistake, Net};
use std::ops::Range;

const MOST_NESTING: usize = 100;

type Parsed<T> = Result<T, Mistake>;

struct Parser<'a> {
    text: &'a str,
    net: &'a Net,
    tokens: Vec<(Token<'a>, Range<usize>)>,
    at: usize,
    depth: usize,
}

pub fn parse(text: &str, net: &Net) -> Parsed<Question> {
    let mut parser = Parser { text, net, tokens: tokens(text)?, at: 0, depth: 0 };
    let question = parser.question()?;
    match parser.peek(0) {
        Token::End => Ok(question),
        _ => Err(parser.expected("the end of the query")),
    }
}

impl<'a> Parser<'a> {
    fn peek(&self, ahead: usize) -> Token<'a> {
        self.tokens.get(self.at + ahead).map_or(Token::End, |(token, _)| *token)
    }

    fn mistake(&self, message: impl Into<String>) -> Mistake {
        Mistake::at(self.text, self.tokens[self.at].1.clone(), message)
    }

    fn expected(&self, what: &str) -> Mistake {
        self.mistake(match self.peek(0) {
            Token::End => format!("expected {what}, but the query ends"),
            _ => format!("expected {what}"),
        })
    }

    fn take_token(&mut self, token: Token) -> bool {
        let is_there = self.peek(0) == token;
        self.at += usize::from(is_there);
        is_there
    }

    fn take(&mut self, sign: &'static str) -> bool {
        self.take_token(Token::Sign(sign))
    }

    fn need(&mut self, sign: &'static str) -> Parsed<()> {
        if self.take(sign) { Ok(()) } else { Err(self.expected(&format!("`{sign}`"))) }
    }

    fn take_call(&mut self, name: &str) -> bool {
        self.peek(1) == Token::Sign("(") && self.take_token(Token::Word(name)) && self.take("(")
    }

    fn question(&mut self) -> Parsed<Question> {
        if self.take_call("T") {
            let goal = self.formula()?;
            return self.need(")").map(|()| Question::Time(goal));
        } else if self.take_call("P") {
            let path = self.path()?;
            if self.peek(0) == Token::End {
                return Ok(Question::Probability(path));
            }
            self.at = 0;
        }
        self.formula().map(Question::Whether)
    }

    fn nested(&mut self, parse: fn(&mut Self) -> Parsed<Formula>) -> Parsed<Formula> {
        if self.depth == MOST_NESTING {
            return Err(self.mistake(format!("this is nested more than {MOST_NESTING} deep")));
        }
        self.depth += 1;
        let formula = parse(self);
        self.depth -= 1;
        formula
    }

    fn formula(&mut self) -> Parsed<Formula> {
        let conjunction =
            |parser: &mut Self| Ok(joined(parser.list("&", Self::operand)?, Formula::And));
        let premise = joined(self.list("|", conjunction)?, Formula::Or);
        Ok(match self.take("->") {
            true => Formula::Or(vec![premise.negated(), self.nested(Self::formula)?]),
            false => premise,
        })
    }

    fn list<T>(&mut self, sign: &'static str, item: fn(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.take(sign) {
            items.push(item(self)?);
        }
        Ok(items)
    }

    fn operand(&mut self) -> Parsed<Formula> {
        if self.take("!") {
            Ok(self.nested(Self::operand)?.negated())
        } else if self.take("(") {
            let inner = self.nested(Self::formula)?;
            self.need(")").map(|()| inner)
        } else if self.take("<") {
            Ok(Formula::Possible(self.after_program(">")?.into()))
        } else if self.take("[") {
            let path = self.after_program("]")?;
            Ok(Formula::Possible(Path { goal: path.goal.negated(), ..path }.into()).negated())
        } else if self.take_call("P") {
            let path = self.path()?;
            let test =
                self.comparison().ok_or_else(|| self.expected("a comparison, like `> 0.5`"))?;
            let is_chance = |number: &f64| *number <= 1.0;
            Ok(Formula::Chance(path.into(), test, self.number("a number from 0 to 1", is_chance)?))
        } else if (self.peek(0), self.peek(1)) == (Token::Word("T"), Token::Sign("(")) {
            Err(self.mistake("`T(…)` is a whole query, and cannot be part of a formula"))
        } else {
            self.atom()
        }
    }

    fn atom(&mut self) -> Parsed<Formula> {
        use Formula::{Constant, Dead};
        for (word, formula) in
            [("true", Constant(true)), ("false", Constant(false)), ("dead", Dead)]
        {
            if self.take_token(Token::Word(word)) {
                return Ok(formula);
            }
        }
        if self.peek(0) == Token::Word("F") && self.net.place_named("F").is_err() {
            return Err(self.mistake("`F` stands only in a probability, like `P(F done) > 0`"));
        }
        let place = self.name("a formula", Net::place_named)?;
        Ok(match self.comparison() {
            Some(test) => Formula::Tokens(place, test, self.number("a whole number", |_| true)?),
            None => Formula::Tokens(place, Comparison::Greater, 0),
        })
    }

    /// With the bracket that closes `P(`.
    fn path(&mut self) -> Parsed<Path> {
        let path = if self.take("<") {
            self.after_program(">")?
        } else if self.take_token(Token::Word("F")) {
            let course = match self.take("<=") {
                true => Course::Within(self.number("a time", |time: &f64| time.is_finite())?),
                false => Course::Eventually,
            };
            Path { tokens: Arcs::new(), course, goal: self.nested(Self::operand)? }
        } else {
            return Err(self.expected("`F` or `<`, like `P(F done)` or `P(<ok> true)`"));
        };
        if let Token::Sign("&" | "|" | "->") = self.peek(0) {
            return Err(self.expected("`)`; put the goal in brackets, like `P(F (a & b))`"));
        }
        self.need(")").map(|()| path)
    }

    fn after_program(&mut self, closer: &'static str) -> Parsed<Path> {
        let mut tokens = Arcs::new();
        if let Token::Sign("," | ":") = self.peek(1) {
            let places = self.list(",", |parser| parser.name("a place", Net::place_named))?;
            tokens = merged(places.into_iter().map(|place| (place, 1)));
            self.need(":")?;
        }
        let transition = |parser: &mut Self| parser.name("a transition", Net::transition_named);
        let count = self.net.transitions.len();
        let course = if self.take("*") {
            Course::Exhaust(vec![true; count])
        } else if self.take("{") {
            let mut allowed = vec![false; count];
            self.list(",", transition)?.into_iter().for_each(|at| allowed[at] = true);
            self.need("}").map(|()| Course::Exhaust(allowed))?
        } else {
            Course::Next(transition(self)?)
        };
        self.need(closer)?;
        Ok(Path { tokens, course, goal: self.nested(Self::operand)? })
    }

    fn name(&mut self, what: &str, find: fn(&Net, &str) -> Parsed<usize>) -> Parsed<usize> {
        let (Token::Word(name) | Token::Quoted(name)) = self.peek(0) else {
            return Err(self.expected(what));
        };
        let found = find(self.net, name).map_err(|mistake| self.mistake(mistake.message))?;
        self.at += 1;
        Ok(found)
    }

    fn comparison(&mut self) -> Option<Comparison> {
        use Comparison::*;
        let all = [
            ("<", Less),
            ("<=", AtMost),
            ("=", Equal),
            ("!=", Unequal),
            (">=", AtLeast),
            (">", Greater),
        ];
        all.into_iter().find(|(sign, _)| self.take(sign)).map(|(_, comparison)| comparison)
    }

    fn number<T: std::str::FromStr>(&mut self, what: &str, fits: fn(&T) -> bool) -> Parsed<T> {
        let Token::Number(digits) = self.peek(0) else { return Err(self.expected(what)) };
        let number = digits.parse().ok().filter(fits).ok_or_else(|| self.expected(what))?;
        self.at += 1;
        Ok(number)
    }
}

fn joined(parts: Vec<Formula>, join: fn(Vec<Formula>) -> Formula) -> Formula {
    <[Formula; 1]>::try_from(parts).map_or_else(join, |[only]| only)
}
