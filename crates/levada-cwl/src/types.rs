//! CWL's types, and whether a value has one.

use crate::process::{Binding, Parameter};
use crate::value::object;
use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Clone, Default, Serialize, Deserialize)]
pub enum Type {
    Null,
    Boolean,
    Int,
    Long,
    Float,
    String,
    File,
    Directory,
    #[default]
    Any,
    Enum(Vec<String>, Option<Box<Binding>>),
    /// The binding is for each item.
    Array(Box<Type>, Option<Box<Binding>>),
    Record(Vec<Parameter>, Option<Box<Binding>>),
    Union(Vec<Type>),
}

impl Type {
    pub fn fits(&self, value: &Value) -> bool {
        match self {
            Type::Null => value.is_null(),
            Type::Boolean => value.is_boolean(),
            Type::Int => value.as_i64().is_some_and(|number| i32::try_from(number).is_ok()),
            Type::Long => value.is_i64(),
            Type::Float => value.is_number(),
            Type::String => value.is_string(),
            Type::File => object::is_file(value),
            Type::Directory => object::is_directory(value),
            Type::Any => !value.is_null(),
            Type::Enum(symbols, _) => symbols.iter().any(|symbol| value == symbol),
            Type::Array(item, _) => {
                value.as_array().is_some_and(|items| items.iter().all(|it| item.fits(it)))
            }
            Type::Record(fields, _) => {
                value.is_object() && fields.iter().all(|it| it.kind.fits(&value[&it.name]))
            }
            Type::Union(kinds) => kinds.iter().any(|kind| kind.fits(value)),
        }
    }

    pub fn check(&self, value: &Value) -> Result<()> {
        if self.fits(value) { Ok(()) } else { Err(anyhow::anyhow!(self.misfit(value))) }
    }

    fn misfit(&self, value: &Value) -> String {
        let inner = self.alternatives().iter().find_map(|kind| match (kind, value) {
            (Type::Array(kind, _), Value::Array(items)) => {
                let at = items.iter().position(|item| !kind.fits(item))?;
                Some(format!("item {at}: {}", kind.misfit(&items[at])))
            }
            (Type::Record(fields, _), Value::Object(_)) => {
                let field = fields.iter().find(|it| !it.kind.fits(&value[&it.name]))?;
                Some(format!("field `{}`: {}", field.name, field.kind.misfit(&value[&field.name])))
            }
            _ => None,
        });
        inner.unwrap_or_else(|| format!("expected {self}, but got {}", object::sketch(value)))
    }

    pub fn alternatives(&self) -> &[Type] {
        if let Type::Union(kinds) = self { kinds } else { std::slice::from_ref(self) }
    }

    /// The first alternative that the value has.
    pub fn narrow(&self, value: &Value) -> &Type {
        match self {
            Type::Union(kinds) => {
                kinds.iter().find(|kind| kind.fits(value)).map_or(self, |kind| kind.narrow(value))
            }
            _ => self,
        }
    }

    /// The type of the items, if it may be an array.
    pub fn item(&self) -> Option<&Type> {
        self.alternatives().iter().find_map(|kind| match kind {
            Type::Array(item, _) => Some(&**item),
            _ => None,
        })
    }

    /// Whether it is an array whose items are neither files nor records.
    pub fn is_plain_array(&self) -> bool {
        use Type::{Any, Array, Directory, File, Record};
        let is_rich = |it: &Type| matches!(it, File | Directory | Any | Record(..));
        let is_plain = |it: &Type| match it {
            Array(item, _) if item.item().is_some() => item.is_plain_array(),
            Array(item, _) => !item.allows(is_rich),
            other => !is_rich(other),
        };
        self.item().is_some() && self.alternatives().iter().all(is_plain)
    }

    pub fn allows(&self, test: impl Fn(&Type) -> bool) -> bool {
        self.alternatives().iter().any(test)
    }

    /// The fields of all records within it.
    pub fn fields(&self) -> Vec<&Parameter> {
        match self {
            Type::Array(item, _) => item.fields(),
            Type::Union(kinds) => kinds.iter().flat_map(Type::fields).collect(),
            Type::Record(fields, _) => {
                fields.iter().chain(fields.iter().flat_map(|it| it.kind.fields())).collect()
            }
            _ => Vec::new(),
        }
    }
}

impl std::fmt::Display for Type {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&match self {
            Type::Null => "null".into(),
            Type::Boolean => "boolean".into(),
            Type::Int => "int".into(),
            Type::Long => "long".into(),
            Type::Float => "float".into(),
            Type::String => "string".into(),
            Type::File => "File".into(),
            Type::Directory => "Directory".into(),
            Type::Any => "any value".into(),
            Type::Enum(symbols, _) => format!("one of {}", symbols.join(", ")),
            Type::Array(item, _) => format!("an array of {item}"),
            Type::Record(..) => "a record".into(),
            Type::Union(kinds) => Vec::from_iter(kinds.iter().map(Type::to_string)).join(" or "),
        })
    }
}

type Visit<'v> = dyn FnMut(&Parameter, &mut Value) -> Result<()> + 'v;

impl Parameter {
    /// Visits each File and Directory of a value, with the parameter or field that declares it.
    /// Fields that a record lacks become null.
    pub fn each_file(&self, value: &mut Value, visit: &mut Visit) -> Result<()> {
        self.descend(&self.kind, value, visit)
    }

    fn descend(&self, kind: &Type, value: &mut Value, visit: &mut Visit) -> Result<()> {
        match (kind.narrow(value), value) {
            (Type::Array(kind, _), Value::Array(items)) => {
                items.iter_mut().try_for_each(|item| self.descend(kind, item, visit))
            }
            (Type::Record(fields, _), value @ Value::Object(_)) => {
                fields.iter().try_for_each(|it| it.each_file(&mut value[&it.name], visit))
            }
            (_, value) => object::each_outermost(value, &mut |file| visit(self, file)),
        }
    }
}
