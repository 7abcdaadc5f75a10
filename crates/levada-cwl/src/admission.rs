//! What happens to values as they enter and leave a process.

use crate::expression::Context;
use crate::process::{Interface, Literal, Parameter};
use crate::secondary;
use crate::types::Type;
use crate::value::{Files, object};
use anyhow::{Context as _, Result, bail, ensure};
use serde_json::{Map, Value};

impl Literal {
    /// `held` is the array of all those that hold files.
    pub fn value(&self, held: &Value) -> Result<Value> {
        match self {
            Literal::Plain(value) => Ok(value.clone()),
            Literal::Held(position) => Ok(held[position].clone()),
            Literal::Broken(why) => bail!("{why}"),
        }
    }
}

/// The input that was refused, and why.
pub type Refusal = (String, anyhow::Error);

pub fn explain((name, error): Refusal) -> anyhow::Error {
    error.context(format!("input `{name}`"))
}

impl Interface {
    /// The input object: only what is declared, with defaults, checked, and with all loaded that
    /// the parameters ask for.
    pub fn admit(
        &self,
        mut given: Value,
        held: &Value,
        files: &mut Files,
    ) -> Result<Value, Refusal> {
        let mut inputs = Value::Object(Map::new());
        for input in &self.inputs {
            let value = given.get_mut(&input.name).map(Value::take).unwrap_or_default();
            let value = with_default(input, value, held, files);
            inputs[&input.name] = value.map_err(|error| (input.name.clone(), error))?;
        }
        for input in &self.inputs {
            let mut value = inputs[&input.name].clone();
            let context =
                Context { dialect: &self.dialect, inputs: &inputs, runtime: &Value::Null };
            let furnish =
                &mut |it: &Parameter, file: &mut _| self.furnish(it, file, &context, files);
            input.each_file(&mut value, furnish).map_err(|error| (input.name.clone(), error))?;
            inputs[&input.name] = value;
        }
        Ok(inputs)
    }

    fn furnish(
        &self,
        parameter: &Parameter,
        file: &mut Value,
        context: &Context,
        files: &mut Files,
    ) -> Result<()> {
        if parameter.load_contents {
            files.load_contents(file, self.truncates)?;
        }
        files.load_listing(file, parameter.load_listing.unwrap_or(self.listing))?;
        secondary::attach(file, &parameter.secondary, true, context, files)?;
        let Some(format) = file["format"].as_str().map(|it| self.formats.expand(it)) else {
            return Ok(());
        };
        let wanted = self.formats_of(parameter, file, context)?;
        ensure!(
            wanted.is_empty()
                || self.formats.is_open
                || self.formats.family(wanted.iter()).contains(&format),
            "{} has the format {format}, which is not {}",
            object::basename(file),
            wanted.join(" or ")
        );
        file["format"] = format.into();
        Ok(())
    }

    fn formats_of(&self, it: &Parameter, file: &Value, context: &Context) -> Result<Vec<String>> {
        let mut formats = Vec::new();
        for format in &it.format {
            let given = context.evaluate(format, file)?;
            let given = given.as_array().map_or(std::slice::from_ref(&given), Vec::as_slice);
            formats
                .extend(given.iter().filter_map(Value::as_str).map(|it| self.formats.expand(it)));
        }
        Ok(formats)
    }

    /// The output object: only what is declared, with formats and secondary files.
    pub fn release(
        &self,
        mut made: Value,
        checks_types: bool,
        context: &Context,
        files: &mut Files,
    ) -> Result<Value> {
        let mut outputs = Map::new();
        for output in &self.outputs {
            let mut value = made.get_mut(&output.name).map(Value::take).unwrap_or_default();
            let mut finish = || {
                files.describe(&mut value)?;
                if checks_types && !matches!(output.kind, Type::Any) {
                    output.kind.check(&value)?;
                }
                output.each_file(&mut value, &mut |parameter, file| {
                    secondary::attach(file, &parameter.secondary, false, context, files)?;
                    let format = self.formats_of(parameter, file, context)?.pop();
                    if let Some(format) = format.filter(|_| object::is_file(file)) {
                        file["format"] = format.into();
                    }
                    Ok(())
                })
            };
            finish().with_context(|| format!("output `{}`", output.name))?;
            outputs.insert(output.name.clone(), value);
        }
        Ok(outputs.into())
    }
}

fn with_default(input: &Parameter, value: Value, held: &Value, files: &Files) -> Result<Value> {
    let mut value = match (value, &input.default) {
        (Value::Null, Some(default)) => default.value(held)?,
        (value, _) => value,
    };
    ensure!(!value.is_null() || input.kind.fits(&value), "it is required ({})", input.kind);
    files.describe(&mut value)?;
    input.kind.check(&value)?;
    Ok(value)
}
