//! Each expression runs in an engine of its own, which can reach nothing outside itself.

use super::Context;
use anyhow::{Context as _, Result, anyhow, bail};
use rquickjs::{CatchResultExt, CaughtError, Ctx, Runtime};
use serde_json::Value;
use std::collections::HashSet;
use std::time::{Duration, Instant};

const MEMORY_BYTES: usize = 512 << 20;
/// Well within a thread's own.
const STACK_BYTES: usize = 1 << 20;

pub fn run(code: &str, library: &str, context: &Context, own: &Value) -> Result<Value> {
    let seconds = context.dialect.seconds;
    let (began, limit) = (Instant::now(), Duration::try_from_secs_f64(seconds)?);
    let runtime = Runtime::new()?;
    runtime.set_memory_limit(MEMORY_BYTES);
    runtime.set_max_stack_size(STACK_BYTES);
    runtime.set_interrupt_handler(Some(Box::new(move || began.elapsed() > limit)));
    let body = if code.starts_with('{') { code.to_owned() } else { format!("{{return {code};}}") };
    let script = format!("{library}\n;(function(){body})()");
    let globals = [("inputs", context.inputs), ("self", own), ("runtime", context.runtime)];
    let json = rquickjs::Context::full(&runtime)?.with(|engine| {
        evaluate(&engine, &script, globals).catch(&engine).map_err(|error| match error {
            _ if began.elapsed() > limit => {
                anyhow!("JavaScript ran for longer than {seconds} s; --eval-timeout allows more")
            }
            CaughtError::Exception(thrown) => anyhow!(thrown.message().unwrap_or_default()),
            CaughtError::Value(thrown) => match thrown.as_string().map(|it| it.to_string()) {
                Some(Ok(text)) => anyhow!(text),
                // With no memory left, the engine cannot even make its exception.
                _ if thrown.is_null() => anyhow!("out of memory"),
                _ => anyhow!("JavaScript threw {thrown:?}"),
            },
            CaughtError::Error(error) => anyhow!(error.to_string()),
        })
    })?;
    match json {
        Some(json) => serde_json::from_str(&json).context("the result cannot be used"),
        None => bail!("the result is not a JSON value"),
    }
}

/// `None` unless the script does nothing with the object but to name fields of it.
fn fields_used<'s>(script: &'s str, object: &str) -> Option<HashSet<&'s str>> {
    let field = |(at, _): (usize, _)| {
        let rest = script[at + object.len()..].strip_prefix('.')?;
        let end = rest.find(|c: char| !c.is_alphanumeric() && !"_$".contains(c))?;
        let is_call = rest[end..].trim_start().starts_with('(');
        (end > 0 && !is_call).then(|| &rest[..end])
    };
    script.match_indices(object).map(field).collect()
}

fn evaluate(
    engine: &Ctx,
    script: &str,
    globals: [(&str, &Value); 3],
) -> rquickjs::Result<Option<String>> {
    // An expression for each item of a long array must not pay for all the inputs each time.
    for (name, value) in globals.into_iter().filter(|(name, _)| script.contains(name)) {
        let json = match (value, fields_used(script, name)) {
            (Value::Object(fields), Some(used)) => {
                let fields = fields.iter().filter(|(field, _)| used.contains(field.as_str()));
                Value::from_iter(fields.map(|(field, it)| (field, it.clone()))).to_string()
            }
            _ => value.to_string(),
        };
        engine.globals().set(name, engine.json_parse(json)?)?;
    }
    let result: rquickjs::Value = engine.eval(script)?;
    if result.is_undefined() {
        return Ok(Some("null".into()));
    }
    engine.json_stringify(result)?.map(|json| json.to_string()).transpose()
}

#[cfg(test)]
mod tests {
    use super::fields_used;

    #[test]
    fn fields_are_left_out_only_where_no_use_can_reach_them() {
        let used = fields_used("inputs.a.path + inputs.b_$;", "inputs");
        assert_eq!(used, Some(["a", "b_$"].into()));
        for script in ["f(inputs);", "inputs['a'];", "inputs.hasOwnProperty ('a');", "inputs. a;"] {
            assert_eq!(fields_used(&format!("inputs.b; {script}"), "inputs"), None, "{script}");
        }
    }
}
