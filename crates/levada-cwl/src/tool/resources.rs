//! ResourceRequirement, for the scheduler and for `runtime`.

use crate::expression::is_expression;
use crate::process::Tool;
use anyhow::{Context as _, Result, ensure};
use levada_model::plan::Settings;
use serde_json::{Value, json};

/// How the fields begin, what `runtime` calls the amount, and its default.
const RESOURCES: [(&str, &str, u64); 4] = [
    ("cores", "cores", 1),
    ("ram", "ram", 256),
    ("tmpdir", "tmpdirSize", 1024),
    ("outdir", "outdirSize", 1024),
];

impl Tool {
    /// The least of each resource that it asks for.
    pub(super) fn runtime(&self, inputs: &Value) -> Result<Value> {
        let (context, mut runtime) = (self.context(inputs, &Value::Null), json!({}));
        for (resource, name, default) in RESOURCES {
            let amount = self.amount(resource, |field| context.resolve(field, &Value::Null))?;
            runtime[name] = amount.unwrap_or(default).into();
        }
        Ok(runtime)
    }

    /// Amounts that depend on the inputs are not known when a step is scheduled.
    pub(crate) fn reserve(&self, settings: &mut Settings) -> Result<()> {
        let fixed = |field: &Value| match field.as_str() {
            Some(text) if is_expression(text) => Ok(Value::Null),
            _ => Ok(field.clone()),
        };
        let cores = self.amount("cores", fixed)?.map(|it| it.try_into().unwrap_or(u32::MAX));
        let bytes = self.amount("ram", fixed)?.map(|mebibytes| mebibytes.saturating_mul(1 << 20));
        (settings.cpus, settings.memory) =
            (cores.unwrap_or(settings.cpus), bytes.or(settings.memory));
        Ok(())
    }

    fn amount(
        &self,
        resource: &str,
        read: impl Fn(&Value) -> Result<Value>,
    ) -> Result<Option<u64>> {
        let bound = |end| {
            let name = format!("{resource}{end}");
            let value = self.resources.get(&name).map(&read).transpose()?.unwrap_or_default();
            let number = value.as_f64().or_else(|| value.as_str()?.parse().ok());
            let number = number.filter(|&number| number >= 0.0);
            let checked = || number.with_context(|| format!("`{name}` cannot be {value}"));
            (!value.is_null()).then(checked).transpose()
        };
        let (least, most) = (bound("Min")?, bound("Max")?);
        ensure!(most.is_none() || least <= most, "`{resource}Max` is less than `{resource}Min`");
        Ok(least.or(most).map(|amount| (amount.ceil() as u64).max(1)))
    }
}
