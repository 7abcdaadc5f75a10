//! `when`, `until` and `where`, checked against the names that they can see.

use crate::diagnostics::Result;
use crate::errors;
use crate::node::Node;
use crate::params::ParamTable;
use levada_model::expr::{Expr, Mention};

pub fn read(node: &Node, inputs: &[&str], params: &ParamTable) -> Result<Expr> {
    let word = node.word("a condition, such as `meta.depth > 10`")?;
    let expr = Expr::parse(&word.text)
        .map_err(|error| errors::bad_condition(&word.span_of(error.range), &error.message))?;
    for (mention, range) in expr.mentions() {
        let at = || word.span_of(range);
        match mention {
            Mention::Input(name) if !inputs.contains(&name) => {
                return Err(errors::unknown_in_condition(&at(), name, inputs, &params.names()));
            }
            Mention::InputField(field) if !Mention::INPUT_FIELDS.contains(&field) => {
                return Err(errors::unknown_input_field(&at(), field));
            }
            Mention::Param(name) if params.get(name).is_none() => {
                return Err(errors::unknown_param(Some(&at()), name, &params.names()));
            }
            _ => {}
        }
    }
    Ok(expr)
}
