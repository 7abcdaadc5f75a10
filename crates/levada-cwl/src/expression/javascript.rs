//! Each expression runs in an engine of its own, which can reach nothing outside itself.

use super::Context;
use anyhow::{Context as _, Result, anyhow, bail};
use rquickjs::{CatchResultExt, CaughtError, Ctx, Runtime};
use serde_json::Value;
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

fn evaluate(
    engine: &Ctx,
    script: &str,
    globals: [(&str, &Value); 3],
) -> rquickjs::Result<Option<String>> {
    // An expression for each item of a long array must not pay for all the inputs each time.
    for (name, value) in globals.into_iter().filter(|(name, _)| script.contains(name)) {
        engine.globals().set(name, engine.json_parse(value.to_string())?)?;
    }
    let result: rquickjs::Value = engine.eval(script)?;
    if result.is_undefined() {
        return Ok(Some("null".into()));
    }
    engine.json_stringify(result)?.map(|json| json.to_string()).transpose()
}
