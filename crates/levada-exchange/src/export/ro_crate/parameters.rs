//! A workflow's params, inputs and outputs as a crate's formal parameters.

use super::metadata::{to, uri};
use super::secrets::Secrets;
use levada_cwl::Operation;
use levada_model::plan::{Action, Source};
use levada_model::{Plan, StreamId, value_text};
use serde_json::{Value, json};

pub struct Parameter {
    pub id: String,
    pub is_output: bool,
    name: String,
    /// Unless it stands for files.
    value: Option<Value>,
}

pub fn data_id(name: &str, is_output: bool) -> String {
    format!("#{}/{}", if is_output { "output" } else { "input" }, uri(name))
}

pub fn of(plan: &Plan) -> Vec<Parameter> {
    let secrets = Secrets::of(plan);
    let masked = |value: Value| {
        if secrets.are_in(value_text(&value).as_bytes()) { "[secret]".into() } else { value }
    };
    let data = |name: &str, is_output, value: Option<Value>| Parameter {
        id: data_id(name, is_output),
        is_output,
        name: name.into(),
        value: value.map(masked),
    };
    let params = plan.params.iter().map(|(name, value)| Parameter {
        id: format!("#param/{}", uri(name)),
        ..data(name, false, Some(value.clone()))
    });
    let inputs = plan.inputs.iter().map(|input| match &input.source {
        Source::Values(all) => {
            data(&input.name, false, Some(all.iter().map(|it| it.1.clone()).collect()))
        }
        _ => data(&input.name, false, None),
    });
    let outputs = plan.outputs.iter().map(|output| data(&output.name, true, None));
    let fields = output_object(plan).into_iter().flat_map(|(_, names)| names);
    params.chain(inputs).chain(outputs).chain(fields.map(|name| data(&name, true, None))).collect()
}

/// A run of `levada cwl` has all its outputs in one document. This gives its stream and their names.
pub fn output_object(plan: &Plan) -> Option<(StreamId, Vec<String>)> {
    plan.step_ids().filter(|_| plan.leaves_results).find_map(|step| {
        let Action::Cwl { operation, .. } = &plan[step].action else { return None };
        plan.stream_of(step, "").zip(Operation::parse(operation).ok()?.object_fields())
    })
}

impl Parameter {
    pub fn value_id(&self) -> Option<String> {
        self.value.as_ref().map(|_| self.id.replacen('#', "#value/", 1))
    }

    /// The parameter, and its value in this run.
    pub fn entities(&self) -> impl Iterator<Item = Value> + use<> {
        let formal = json!({
            "@id": self.id, "@type": "FormalParameter", "name": self.name,
            "additionalType": self.value.as_ref().map_or("File", data_type),
        });
        let actual = self.value.as_ref().map(|value| {
            // In JSON-LD, an object would be another entity.
            let text = |value| Value::from(value_text(value));
            let value =
                value.as_array().map_or_else(|| text(value), |all| all.iter().map(text).collect());
            json!({
                "@id": self.value_id(), "@type": "PropertyValue", "name": self.name, "value": value,
                "exampleOfWork": to(&self.id),
            })
        });
        std::iter::once(formal).chain(actual)
    }
}

fn data_type(value: &Value) -> &'static str {
    match value {
        Value::Bool(_) => "Boolean",
        Value::Number(number) if number.is_f64() => "Float",
        Value::Number(_) => "Integer",
        Value::Array(items) => items.first().map_or("Text", data_type),
        Value::Null | Value::String(_) | Value::Object(_) => "Text",
    }
}
