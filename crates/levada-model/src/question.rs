//! Steps that a person, an event or the clock answers.

use crate::record::Attempt;
use crate::{Activation, Digest, Fingerprint, Identity, Plan, Sight, StepId, value_text};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Number, Value, json};
use std::collections::BTreeMap;

/// The most JSON that an answer or an event may have.
pub const MOST_ANSWER_BYTES: usize = 1 << 20;
/// The most documents that one task shows to a person.
pub const MOST_SHOWN: usize = 10_000;

const PARAM: &str = "param ";

pub type Fields = Map<String, Value>;

/// The step's `timeout` is its deadline.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Question {
    pub to: Respondent,
    /// The answer once the deadline has passed. Without one, the activation then fails.
    pub default: Option<Fields>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Respondent {
    Person {
        role: String,
        prompt: String,
        form: Form,
        assign: Policy,
    },
    Event {
        name: String,
        /// The meta field that has the event's key, if that is not the activation's.
        key_field: Option<String>,
    },
    Clock,
}

/// Who of a role gets a task.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Policy {
    #[default]
    Claim,
    LeastBusy,
    RoundRobin,
    Random,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Form(pub Vec<Field>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Field {
    pub name: String,
    #[serde(flatten)]
    pub kind: Kind,
    pub required: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
pub enum Kind {
    Boolean,
    Number {
        min: Option<f64>,
        max: Option<f64>,
    },
    Choice {
        options: Vec<Value>,
    },
    Text,
    /// Its value is the file's name. The file itself goes to the stream of the field's name.
    File,
}

/// An activation that awaits its answer.
#[derive(Clone, Debug)]
pub struct Asked {
    pub step: StepId,
    pub round: u32,
    pub activation: Activation,
}

#[derive(Clone, Debug)]
pub struct Reply {
    pub to: Fingerprint,
    pub attempt: Attempt,
}

impl Question {
    /// An answer stands while the question and its documents stay the same, so neither the role nor
    /// the deadline is part of it. `earlier` has the identities of the steps before this one.
    pub fn identity(&self, plan: &Plan, id: StepId, earlier: &[Identity]) -> Identity {
        let step = &plan[id];
        let of = |value: Value| Digest::of(value.to_string().as_bytes());
        let own = match &self.to {
            Respondent::Person { prompt, form, .. } => {
                vec![("prompt", json!(prompt)), ("form", json!(form))]
            }
            Respondent::Event { name, key_field } => vec![("event", json!([name, key_field]))],
            Respondent::Clock => vec![("timer", json!([step.settings.timeout, self.default]))],
        };
        let own = own.into_iter().chain([("name", json!(step.name))]);
        let mut ingredients = BTreeMap::from_iter(own.map(|(name, it)| (name.into(), of(it))));
        for (name, value) in step.params.iter().filter(|_| step.bindings.is_empty()) {
            ingredients.insert(format!("{PARAM}{name}"), of(value.clone()));
        }
        // A call made with other params is another call, even if it printed the same.
        let before = plan.steps_before(id).into_iter().filter(|_| self.form().is_none());
        for identity in before.filter_map(|step| earlier.get(step.index())) {
            let params = identity.ingredients.iter().filter(|(name, _)| name.starts_with(PARAM));
            ingredients.extend(params.map(|(name, digest)| (name.clone(), *digest)));
        }
        let bindings = vec![Sight { content: true, key: true, meta: true }; step.bindings.len()];
        Identity { ingredients, sees_key: true, bindings, ..Identity::default() }
    }

    pub fn form(&self) -> Option<&Form> {
        if let Respondent::Person { form, .. } = &self.to { Some(form) } else { None }
    }

    /// `ask pathologist`, `wait reply` or `timer`.
    pub fn summary(&self) -> String {
        match &self.to {
            Respondent::Person { role, .. } => format!("ask {role}"),
            Respondent::Event { name, .. } => format!("wait {name}"),
            Respondent::Clock => "timer".into(),
        }
    }
}

impl Form {
    pub fn field(&self, name: &str) -> Option<&Field> {
        self.0.iter().find(|field| field.name.eq_ignore_ascii_case(name.trim()))
    }

    pub fn files(&self) -> impl Iterator<Item = &Field> {
        self.0.iter().filter(|field| field.kind == Kind::File)
    }

    /// Every field in the form's order, each of its own type. Any value may be given as text.
    pub fn fill(&self, given: &Fields) -> Result<Fields, String> {
        let mut values = BTreeMap::new();
        for (name, value) in given {
            let field = self.field(name).ok_or_else(|| match &self.0[..] {
                [] => format!("the form has no field `{name}`, nor any other"),
                _ => format!("the form has no field `{name}`; it has {self}"),
            })?;
            if values.insert(&field.name, value).is_some() {
                return Err(format!("`{}` is given twice", field.name));
            }
        }
        let fill = |field: &Field| {
            let value = values.get(&field.name).filter(|it| !value_text(it).trim().is_empty());
            let value = match value {
                Some(value) => field.kind.read(value).ok_or_else(|| {
                    format!("`{}` takes {}, not `{}`", field.name, field.kind, value_text(value))
                })?,
                None if field.required => {
                    return Err(format!("`{}` needs a value: {}", field.name, field.kind));
                }
                None if field.kind == Kind::Text => "".into(),
                None => Value::Null,
            };
            Ok((field.name.clone(), value))
        };
        self.0.iter().map(fill).collect()
    }
}

impl Kind {
    fn read(&self, value: &Value) -> Option<Value> {
        if value.is_array() || value.is_object() {
            return None;
        }
        let whole = value_text(value);
        let text = whole.trim();
        match self {
            Kind::Boolean => match text.to_lowercase().as_str() {
                "true" | "yes" | "y" | "on" | "1" => Some(true.into()),
                "false" | "no" | "n" | "off" | "0" => Some(false.into()),
                _ => None,
            },
            Kind::Number { min, max } => {
                let number: f64 = text.parse().ok()?;
                let fits =
                    min.is_none_or(|min| number >= min) && max.is_none_or(|max| number <= max);
                let exact = text.parse::<i64>().ok().map(Number::from);
                exact.or(Number::from_f64(number)).filter(|_| fits).map(Value::from)
            }
            Kind::Choice { options } => {
                let exact = options.iter().find(|option| value_text(option) == text);
                let lower = text.to_lowercase();
                let mut alike = options.iter().filter(|it| value_text(it).to_lowercase() == lower);
                exact.or(alike.next().filter(|_| alike.next().is_none())).cloned()
            }
            Kind::Text | Kind::File => Some(whole.into_owned().into()),
        }
    }
}

impl std::fmt::Display for Kind {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Kind::Boolean => f.write_str("true or false"),
            Kind::Number { min: Some(min), max: Some(max) } => {
                write!(f, "a number from {min} to {max}")
            }
            Kind::Number { min: Some(min), .. } => write!(f, "a number of at least {min}"),
            Kind::Number { max: Some(max), .. } => write!(f, "a number of at most {max}"),
            Kind::Number { .. } => f.write_str("a number"),
            Kind::Choice { options } => {
                write!(f, "one of {}", Vec::from_iter(options.iter().map(value_text)).join(", "))
            }
            Kind::Text => f.write_str("text"),
            Kind::File => f.write_str("a file"),
        }
    }
}

impl std::fmt::Display for Form {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let fields = self.0.iter().map(|field| format!("`{}` ({})", field.name, field.kind));
        f.write_str(&Vec::from_iter(fields).join(", "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fill(given: Value) -> Result<Value, String> {
        let form: Form = serde_json::from_value(json!([
            {"name": "ok", "type": "boolean", "required": true},
            {"name": "score", "type": "number", "min": 0, "max": 5, "required": false},
            {"name": "grade", "type": "choice", "options": ["low", 2], "required": false},
            {"name": "note", "type": "text", "required": false},
        ]))
        .unwrap();
        form.fill(given.as_object().unwrap()).map(Value::Object)
    }

    #[test]
    fn values_as_people_type_them_get_their_types() {
        let clean = json!({"ok": true, "score": 2.5, "grade": "low", "note": "007"});
        let typed = json!({"note": "007", "Grade": "LOW", "score": " 2.50", "OK": "Yes"});
        assert_eq!(fill(typed).unwrap().to_string(), clean.to_string());
        let sparse = json!({"ok": false, "score": null, "grade": 2, "note": ""});
        assert_eq!(fill(json!({"ok": "0", "grade": "2"})), Ok(sparse));
    }

    #[test]
    fn what_does_not_fit_is_named() {
        for (given, cause) in [
            (json!({}), "`ok` needs a value"),
            (json!({"ok": "maybe"}), "true or false"),
            (json!({"ok": true, "OK": false}), "twice"),
            (json!({"ok": true, "score": 6}), "from 0 to 5"),
            (json!({"ok": true, "score": "NaN"}), "a number"),
            (json!({"ok": true, "score": "1,5"}), "not `1,5`"),
            (json!({"ok": true, "grade": "high"}), "one of low, 2"),
            (json!({"ok": true, "note": ["a"]}), "takes text"),
            (json!({"ok": true, "nite": ""}), "no field `nite`"),
        ] {
            assert!(fill(given).unwrap_err().contains(cause), "{cause}");
        }
    }
}
