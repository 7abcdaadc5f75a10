//! One entry of `inputs:`.

use crate::diagnostics::{Diagnostics, Result, Span};
use crate::node::{Kind, Node, Word};
use crate::params::ParamTable;
use crate::{condition, errors, keys, limits, sheet};
use levada_model::plan::Source;
use levada_model::{Key, value_text};
use std::collections::HashSet;
use std::path::{Path, PathBuf};

/// In an outline, the path of an input that must be given.
const NOT_GIVEN: &str = "(not given)";

pub struct InputDraft {
    /// A sheet's `files` are still empty: their streams are made from `file_columns`.
    pub source: Source,
    pub file_columns: Vec<String>,
    pub optional: bool,
}

pub struct InputReader<'a> {
    /// As `-i` spells it.
    pub name: &'a str,
    pub dir: &'a Path,
    pub params: &'a ParamTable,
    /// What `-i` gives in place of the pattern or path.
    pub replacement: Option<&'a str>,
    pub is_outline: bool,
}

impl InputReader<'_> {
    pub fn read(&self, node: &Node, report: &mut Diagnostics) -> Option<InputDraft> {
        let (form, value) = if node.is_mapping() { form(node, report)? } else { ("files", node) };
        let optional = node.read("optional", report, Node::boolean).unwrap_or(false);
        let mut file_columns = Vec::new();
        let path = || self.locate(value).map(|(dir, path)| dir.join(path.text));
        let source = match form {
            "rows" => {
                let sheet = sheet::read(node, report);
                file_columns = node.read("files", report, sheet::columns).unwrap_or_default();
                path().map(|path| Source::Rows { path, sheet, files: Vec::new() })
            }
            "lines" => path().map(|path| Source::Lines { path }),
            "values" | "count" if self.replacement.is_some() => {
                Err(errors::values_replaced(node, self.name))
            }
            "values" => self.values(value, optional),
            "count" => self.count(value, optional),
            "dataset" if self.replacement.is_none() => self.dataset(value, node.get("where")),
            _ => self.locate(value).and_then(|(dir, pattern)| {
                pattern.check_pattern(&pattern.text)?;
                Ok(Source::Files { dir, pattern: pattern.text })
            }),
        };
        Some(InputDraft { source: report.ok(source)?, file_columns, optional })
    }

    /// The path or pattern, and the folder that it starts from, which for a URL is empty.
    fn locate(&self, node: &Node) -> Result<(PathBuf, Word)> {
        let (mut dir, mut word) = match self.replacement {
            Some(text) => {
                let span = Span::whole(format!("-i {}", self.name), text);
                let dir = std::env::current_dir()
                    .map_err(|error| errors::unreadable(Some(&span), Path::new("."), &error))?;
                (dir, Node::scalar(span, text, false).word("a path or a pattern")?)
            }
            None if node.is_null() && self.is_outline => {
                (self.dir.to_owned(), Word { text: NOT_GIVEN.into(), span: node.span.clone() })
            }
            None if node.is_null() => return Err(errors::input_not_given(&node.span, self.name)),
            None if matches!(node.kind, Kind::List(_)) => return Err(errors::input_is_list(node)),
            None if param_named_by(node).is_some_and(|name| self.params.get(name).is_some()) => {
                return Err(errors::param_as_path(&node.span, self.name));
            }
            None => (self.dir.to_owned(), node.word("a path or a pattern")?),
        };
        match word.text.split_once("://") {
            Some(("s3", rest)) => {
                let bucket = rest.split('/').next().unwrap_or_default();
                if bucket.is_empty() || levada_inputs::has_wildcards(bucket) {
                    return Err(errors::no_bucket(&word.span));
                }
                dir = PathBuf::new();
            }
            Some((scheme, _)) => return Err(errors::unknown_scheme(&word.span, scheme)),
            None => {}
        }
        if let (Some(rest), Some(home)) = (word.text.strip_prefix("~/"), std::env::home_dir()) {
            (dir, word.text) = (home, rest.into());
        }
        Ok((dir, word))
    }

    /// What is written, or the param that it names. Nothing if that param has yet to be given.
    fn resolve<'a>(&'a self, node: &'a Node) -> Result<Option<(&'a Node, serde_json::Value)>> {
        let Some(name) = param_named_by(node) else { return Ok(Some((node, node.to_value()))) };
        let unknown = || errors::unknown_param(Some(&node.span), name, &self.params.names());
        let (node, value) = self.params.get(name).ok_or_else(unknown)?;
        Ok((!value.is_null()).then(|| (node, value.clone())))
    }

    fn count(&self, node: &Node, optional: bool) -> Result<Source> {
        let Some((node, _)) = self.resolve(node)? else { return Ok(Source::Values(Vec::new())) };
        match node.count(u32::from(!optional))? {
            count if count > limits::COUNT => Err(errors::count_too_large(&node.span)),
            count => Ok(Source::Values((1..=count).map(|n| (n.to_string(), n.into())).collect())),
        }
    }

    fn values(&self, node: &Node, optional: bool) -> Result<Source> {
        let Some((list, value)) = self.resolve(node)? else {
            return Ok(Source::Values(Vec::new()));
        };
        let (Kind::List(items), serde_json::Value::Array(values)) = (&list.kind, value) else {
            return Err(errors::expected(list, "a list of values, like `[0.1, 0.2]`"));
        };
        if items.is_empty() && !optional {
            return Err(errors::no_values(&list.span));
        }
        let mut seen = HashSet::new();
        let keyed = items.iter().zip(values).map(|(item, value)| {
            let text = item.written().map_or_else(|| value_text(&value), Into::into).into_owned();
            if text.is_empty() || text.len() > Key::MAX_BYTES {
                Err(errors::value_is_no_key(&item.span))
            } else if !seen.insert(text.clone()) {
                Err(errors::listed_twice(&Word { text, span: item.span.clone() }))
            } else {
                Ok((text, value))
            }
        });
        keyed.collect::<Result<_>>().map(Source::Values)
    }

    fn dataset(&self, node: &Node, filter: Option<&Node>) -> Result<Source> {
        let parts = node.written().and_then(|text| text.split_once('/'));
        let (workflow, stream) = parts
            .filter(|(workflow, stream)| !workflow.is_empty() && !stream.is_empty())
            .ok_or_else(|| errors::expected(node, "a workflow and a stream, like `tissue/mask`"))?;
        let filter = filter.map(|node| condition::read(node, &[], self.params)).transpose()?;
        Ok(Source::Dataset { workflow: workflow.into(), stream: stream.into(), filter })
    }
}

/// The name in `params.NAME`.
pub fn param_named_by(node: &Node) -> Option<&str> {
    node.written()?.strip_prefix("params.")
}

/// The key that says what kind of input a mapping describes, and its value.
fn form<'a>(node: &'a Node, report: &mut Diagnostics) -> Option<(&'static str, &'a Node)> {
    for known in keys::INPUT_FORMS {
        if let Some(value) = node.get(known[0]) {
            let all_known = node.check_keys(&format!("a `{}` input", known[0]), known, report);
            return all_known.then_some((known[0], value));
        }
    }
    let is_capture = errors::looks_like_capture(node);
    if is_capture || node.check_keys("an input", &keys::INPUT_FORMS.concat(), report) {
        report.add(errors::expected(
            node,
            "a pattern, or `files`, `rows`, `lines`, `values`, `count` or `dataset`",
        ));
    }
    None
}
