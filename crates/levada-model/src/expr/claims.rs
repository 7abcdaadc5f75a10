//! What a condition says before anything runs: enough to tell that two cannot both hold.

use super::eval::{Evaluator, compare};
use super::operand::{order, owned};
use super::parse::{Comparison, Form, Term};
use super::{Expr, Scope};
use crate::plan::Params;
use crate::{Key, Meta};
use serde_json::Value;

/// The most particular thing that a term looks at.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum About {
    Nothing,
    Params,
    /// The key or the meta.
    Activation,
    Inputs,
}

/// A comparison of something with a known value.
#[derive(Clone, PartialEq)]
pub struct Claim {
    /// As it is written.
    pub subject: String,
    pub about: About,
    test: Comparison,
    value: Value,
}

impl Expr {
    /// Its truth, if the params alone decide that.
    pub fn constant(&self, params: &Params) -> Option<bool> {
        self.reading(params, |reader| reader.constant(&self.term))
    }

    /// Claims that are all true whenever the condition comes out as `holds`.
    pub fn claims(&self, params: &Params, holds: bool) -> Vec<Claim> {
        self.reading(params, |reader| reader.claims(&self.term, holds))
    }

    fn reading<T>(&self, params: &Params, read: impl FnOnce(Reader) -> T) -> T {
        let scope =
            Scope { key: &Key::default(), meta: &Meta::default(), params, input: &|_| None };
        read(Reader { text: &self.text, scope: &scope })
    }
}

struct Reader<'a, 's> {
    text: &'a str,
    scope: &'a Scope<'s>,
}

impl Reader<'_, '_> {
    fn value(&self, term: &Term) -> Option<Value> {
        let evaluator = Evaluator { text: self.text, scope: self.scope };
        (about(term) <= About::Params).then(|| evaluator.json(term).ok())?
    }

    fn constant(&self, term: &Term) -> Option<bool> {
        let decided_by = |decisive: bool, terms: &[Term]| {
            let parts: Vec<_> = terms.iter().map(|term| self.constant(term)).collect();
            let otherwise = (!parts.contains(&None)).then_some(!decisive);
            if parts.contains(&Some(decisive)) { Some(decisive) } else { otherwise }
        };
        match &term.form {
            Form::And(terms) => decided_by(false, terms),
            Form::Or(terms) => decided_by(true, terms),
            Form::Not(inner) => self.constant(inner).map(|holds| !holds),
            _ => self.value(term)?.as_bool(),
        }
    }

    fn claims(&self, term: &Term, holds: bool) -> Vec<Claim> {
        match (&term.form, holds) {
            (Form::Not(inner), _) => self.claims(inner, !holds),
            (Form::And(terms), true) | (Form::Or(terms), false) => {
                terms.iter().flat_map(|term| self.claims(term, holds)).collect()
            }
            (Form::Compare(first, rest), _) if holds || rest.len() == 1 => {
                let lefts = [&**first].into_iter().chain(rest.iter().map(|(_, term)| term));
                let link = |(left, (test, right)): (&Term, &(Comparison, Term))| {
                    self.comparison(left, if holds { *test } else { opposite(*test) }, right)
                };
                let links = lefts.zip(rest).filter_map(link);
                links.chain([self.claim(term, Comparison::Equal, holds.into())]).collect()
            }
            _ => vec![self.claim(term, Comparison::Equal, holds.into())],
        }
    }

    fn comparison(&self, left: &Term, test: Comparison, right: &Term) -> Option<Claim> {
        match about(left) >= about(right) {
            true => Some(self.claim(left, test, self.value(right)?)),
            false => Some(self.claim(right, mirrored(test)?, self.value(left)?)),
        }
    }

    fn claim(&self, subject: &Term, test: Comparison, value: Value) -> Claim {
        Claim {
            subject: self.text[subject.range.clone()].into(),
            about: about(subject),
            test,
            value,
        }
    }
}

fn about(term: &Term) -> About {
    fn most<'a>(terms: impl IntoIterator<Item = &'a Term>) -> About {
        terms.into_iter().map(about).max().unwrap_or(About::Nothing)
    }
    match &term.form {
        Form::Literal(_) => About::Nothing,
        Form::Params => About::Params,
        Form::Key | Form::Meta => About::Activation,
        Form::Input(_) => About::Inputs,
        Form::Call(_, inner) | Form::Negate(inner) | Form::Not(inner) => about(inner),
        Form::List(terms) | Form::And(terms) | Form::Or(terms) => most(terms),
        Form::Path(first, rest) => about(first).max(most(rest)),
        Form::Compare(first, rest) => about(first).max(most(rest.iter().map(|(_, term)| term))),
        Form::Calculate(first, rest) => about(first).max(most(rest.iter().map(|(_, term)| term))),
    }
}

fn opposite(test: Comparison) -> Comparison {
    use Comparison::*;
    match test {
        Equal => Unequal,
        Unequal => Equal,
        Less => AtLeast,
        AtLeast => Less,
        Greater => AtMost,
        AtMost => Greater,
        In => NotIn,
        NotIn => In,
    }
}

/// The same test with its sides exchanged.
fn mirrored(test: Comparison) -> Option<Comparison> {
    use Comparison::*;
    match test {
        Equal | Unequal => Some(test),
        Less => Some(Greater),
        Greater => Some(Less),
        AtMost => Some(AtLeast),
        AtLeast => Some(AtMost),
        In | NotIn => None,
    }
}

impl Claim {
    /// Whether they cannot both be true, given that equal subjects mean the same thing.
    pub fn contradicts(&self, other: &Claim) -> bool {
        self.subject == other.subject && (self.rules_out(other) || other.rules_out(self))
    }

    fn rules_out(&self, other: &Claim) -> bool {
        use Comparison::*;
        let is_refused = |value: &Value| {
            compare(&owned(value.clone()), other.test, &owned(other.value.clone())) == Ok(false)
        };
        let bounds = || order(&self.value, &other.value);
        match (self.test, &self.value, other.test) {
            (Equal, value, _) => is_refused(value),
            (In, Value::Array(values), _) => values.iter().all(is_refused),
            (AtLeast, _, AtMost) => bounds().is_ok_and(|order| order.is_gt()),
            (AtLeast | Greater, _, Less | AtMost) => bounds().is_ok_and(|order| order.is_ge()),
            _ => false,
        }
    }
}
