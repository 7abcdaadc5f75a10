//! Finds the value of a parsed condition.

use super::Scope;
use super::operand::{Operand, calculate, order, owned};
use super::parse::{Arithmetic, Comparison, Form, Term};
use crate::{Arg, value_text};
use serde_json::Value;
use std::borrow::Cow;

pub struct Evaluator<'a, 's> {
    pub text: &'a str,
    pub scope: &'a Scope<'s>,
}

impl<'a> Evaluator<'a, '_> {
    fn written(&self, term: &Term) -> &str {
        &self.text[term.range.clone()]
    }

    pub fn truth(&self, term: &'a Term) -> Result<bool, String> {
        let value = self.value(term)?;
        if let Operand::Json(json) = &value
            && let Some(truth) = json.as_bool()
        {
            return Ok(truth);
        }
        Err(format!(
            "`{}` is {}, not true or false; compare it with something, or give a sheet's column the \
             type `boolean` with `types:`",
            self.written(term),
            value.describe()
        ))
    }

    /// Whether any of the terms is `wanted`, looking no further than the first that is.
    fn any_is(&self, wanted: bool, terms: &'a [Term]) -> Result<bool, String> {
        terms.iter().try_fold(false, |found, term| Ok(found || self.truth(term)? == wanted))
    }

    pub fn json(&self, term: &'a Term) -> Result<Value, String> {
        let value = self.value(term)?;
        value
            .json()
            .map(Cow::into_owned)
            .map_err(|why| format!("in `{}`: {why}", self.written(term)))
    }

    fn value(&self, term: &'a Term) -> Result<Operand<'a>, String> {
        let here = |why: String| format!("in `{}`: {why}", self.written(term));
        Ok(match &term.form {
            Form::Literal(value) => Operand::Json(Cow::Borrowed(value)),
            Form::List(items) => {
                owned(items.iter().map(|item| self.json(item)).collect::<Result<Value, _>>()?)
            }
            Form::Key => owned(self.scope.key.as_str()),
            Form::Meta => Operand::Meta(self.scope.meta),
            Form::Params => Operand::Params(self.scope.params),
            Form::Input(name) => match (self.scope.input)(name) {
                Some(Arg::Document(document)) => Operand::Document(document),
                Some(Arg::Collection(collection)) => Operand::Collection(collection),
                Some(Arg::Missing) => owned(Value::Null),
                None => return Err(format!("there is no input `{name}` here")),
            },
            Form::Path(base, parts) => self.path(base, parts)?,
            Form::Call(function, argument) => {
                owned(self.value(argument)?.call(*function).map_err(here)?)
            }
            Form::Negate(operand) => owned(
                calculate(&0.into(), Arithmetic::Subtract, &self.json(operand)?).map_err(here)?,
            ),
            Form::Not(operand) => owned(!self.truth(operand)?),
            Form::And(terms) => owned(!self.any_is(false, terms)?),
            Form::Or(terms) => owned(self.any_is(true, terms)?),
            Form::Compare(first, rest) => {
                let mut left = self.value(first)?;
                for (comparison, right) in rest {
                    let right = self.value(right)?;
                    if !compare(&left, *comparison, &right).map_err(here)? {
                        return Ok(owned(false));
                    }
                    left = right;
                }
                owned(true)
            }
            Form::Calculate(first, rest) => {
                let mut result = self.json(first)?;
                for (operator, right) in rest {
                    result = calculate(&result, *operator, &self.json(right)?).map_err(here)?;
                }
                owned(result)
            }
        })
    }

    fn path(&self, base: &'a Term, parts: &'a [Term]) -> Result<Operand<'a>, String> {
        parts.iter().try_fold(self.value(base)?, |whole, part| {
            let index = self.json(part)?;
            whole.part(&index).ok_or_else(|| {
                let before = self.text[base.range.start..part.range.start].trim_end();
                let owner = before.trim_end_matches(['.', '[']);
                format!("`{owner}` has no field `{}`; {}", value_text(&index), whole.parts())
            })
        })
    }
}

pub fn compare<'a>(
    left: &Operand<'a>,
    comparison: Comparison,
    right: &Operand<'a>,
) -> Result<bool, String> {
    let order = || order(&*left.json()?, &*right.json()?);
    Ok(match comparison {
        Comparison::Equal => left.equals(right)?,
        Comparison::Unequal => !left.equals(right)?,
        Comparison::Less => order()?.is_lt(),
        Comparison::AtMost => order()?.is_le(),
        Comparison::Greater => order()?.is_gt(),
        Comparison::AtLeast => order()?.is_ge(),
        Comparison::In => right.contains(&*left.json()?)?,
        Comparison::NotIn => !right.contains(&*left.json()?)?,
    })
}
