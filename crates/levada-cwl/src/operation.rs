//! All that a worker needs to carry out one step of a CWL process.

use crate::admission::explain;
use crate::exchange::{self, Import};
use crate::expression::{Context, Dialect};
use crate::links::{self, Sink};
use crate::process::{Interface, Tool};
use crate::value::{Files, object};
use anyhow::{Context as _, Result, bail, ensure};
use levada_model::record::{Output, Outputs};
use levada_model::{Activation, Digest, Identity, Key, Sight};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// The ports that are not named by the workflow. No CWL name has a `#`.
pub const SHAPE: &str = "#shape";
pub const SKIPPED: &str = "#skipped";
pub const UPDATED: &str = "#updated";
/// Begins the name under which a workflow's last step gets one of the workflow's inputs.
pub const INPUT: &str = "#input ";
/// One scatter gives at most so many activations.
const MOST_ITEMS: usize = 10_000_000;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Operation {
    /// The file and line that declare it.
    pub origin: String,
    pub(crate) script_seconds: f64,
    pub(crate) sinks: Vec<Sink>,
    /// The binding that brings the literals which hold files.
    pub(crate) held: Option<usize>,
    /// For `valueFrom` and `when`.
    pub(crate) dialect: Dialect,
    pub(crate) when: Option<String>,
    pub(crate) work: Work,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) enum Work {
    Run(Box<Tool>),
    /// Turns arrays into streams of their items, keyed by position.
    #[default]
    SplitTogether,
    SplitCrossed,
    /// Begins an inner workflow.
    Enter(Interface),
    /// Begins a process that gets ordinary documents.
    Import(Interface, Vec<Import>),
    Leave(Interface, Exit),
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum Exit {
    /// To the workflow around it.
    Values,
    /// To the steps of a `levada.yaml`.
    Documents,
    /// To `results/`.
    Results,
    /// To a caller that takes the whole output object.
    Object,
}

pub enum Progress<'o> {
    Done(Outputs),
    /// A command must run. `held` has the tool's literals.
    Command {
        tool: &'o Tool,
        inputs: Value,
        held: Value,
    },
}

impl Operation {
    pub fn parse(json: &str) -> Result<Self> {
        let mut operation: Self = serde_json::from_str(json).context("the step is too complex")?;
        operation.dialect.seconds = operation.script_seconds;
        let interface = match &mut operation.work {
            Work::Run(tool) => &mut tool.interface,
            Work::Enter(it) | Work::Import(it, _) | Work::Leave(it, _) => it,
            Work::SplitTogether | Work::SplitCrossed => return Ok(operation),
        };
        interface.dialect.seconds = operation.script_seconds;
        Ok(operation)
    }

    /// The tool, if it runs a command.
    pub fn command(&self) -> Option<&Tool> {
        match &self.work {
            Work::Run(tool) if tool.expression.is_none() => Some(tool),
            _ => None,
        }
    }

    /// Whether its documents are CWL values, and not ordinary files and folders.
    pub(crate) fn gives_values(&self) -> bool {
        !matches!(self.work, Work::Leave(_, Exit::Documents | Exit::Results))
    }

    /// The fields of the output object, if that is what it makes.
    pub fn object_fields(&self) -> Option<Vec<String>> {
        let Work::Leave(interface, Exit::Object) = &self.work else { return None };
        Some(interface.outputs.iter().map(|output| output.name.clone()).collect())
    }

    pub(crate) fn summary(&self) -> String {
        match &self.work {
            Work::Run(tool) if tool.expression.is_some() => "expression".into(),
            Work::Run(tool) => {
                Vec::from_iter(tool.fixed_words().flat_map(|it| it.split_whitespace())).join(" ")
            }
            Work::SplitTogether | Work::SplitCrossed => "scatter".into(),
            Work::Enter(_) | Work::Import(..) => "inputs".into(),
            Work::Leave(..) => "outputs".into(),
        }
    }

    /// Keys are positions in arrays, which a step never sees.
    pub fn identity(&self, bindings: usize) -> Result<Identity> {
        let digest = |value: Value| Digest::of(value.to_string().as_bytes());
        let mut work = self.work.clone();
        if let Work::Run(tool) = &mut work {
            tool.time_limit = Value::Null;
            let resources = std::mem::take(&mut tool.resources);
            if may_read_amounts(&serde_json::to_string(tool)?) {
                tool.resources = resources;
            }
        }
        let links = digest(json!([self.sinks, self.held, self.dialect, self.when]));
        let key = matches!(self.work, Work::Import(..));
        let params = self.sinks.iter().filter(|_| key);
        let params = params.map(|it| (format!("param {}", it.name), digest(json!(it.default))));
        let own = [("tool".into(), digest(json!(work))), ("links".into(), links)];
        let ingredients = params.chain(own).collect();
        let bindings = vec![Sight { content: true, key, meta: false }; bindings];
        Ok(Identity { ingredients, bindings, sees_key: key, ..Identity::default() })
    }

    pub fn begin(&self, activation: &Activation, files: &mut Files) -> Result<Progress<'_>> {
        let args = &activation.args;
        let held = self.held.map(|at| links::read(&args[at], files)).transpose()?;
        let held = held.unwrap_or_default();
        let word = if matches!(self.work, Work::Leave(..)) { "output" } else { "input" };
        let mut given = links::gather(&self.sinks, word, args, &held, files)?;
        for (name, value) in links::transform(&self.sinks, &self.context(&given), files)? {
            given[name] = value;
        }
        let outputs = match &self.work {
            _ if !self.is_wanted(&given)? => self.skip(&given, files),
            Work::Run(tool) => {
                let inputs = tool.interface.admit(given, &held, files).map_err(explain)?;
                let Some(expression) = &tool.expression else {
                    return Ok(Progress::Command { tool, inputs, held });
                };
                let made = tool.evaluate(expression, &inputs, files)?;
                files.pack_fields(made)
            }
            Work::SplitTogether => split_together(given, files),
            Work::SplitCrossed => split_crossed(given, files),
            Work::Enter(interface) => enter(interface, given, &held, files),
            Work::Import(interface, imports) => {
                exchange::import(imports, interface, activation, &mut given, files)?;
                enter(interface, given, &held, files)
            }
            Work::Leave(interface, exit) => leave(interface, *exit, given, files),
        };
        outputs.map(Progress::Done)
    }

    fn context<'a>(&'a self, inputs: &'a Value) -> Context<'a> {
        Context { dialect: &self.dialect, inputs, runtime: &Value::Null }
    }

    fn is_wanted(&self, inputs: &Value) -> Result<bool> {
        let Some(when) = &self.when else { return Ok(true) };
        match self.context(inputs).evaluate(when, &Value::Null).context("`when`")? {
            Value::Bool(is_wanted) => Ok(is_wanted),
            other => bail!("`when` must give true or false, but gave {}", object::sketch(&other)),
        }
    }

    fn skip(&self, inputs: &Value, files: &mut Files) -> Result<Outputs> {
        let Work::Run(tool) = &self.work else { return files.pack_fields(json!({SKIPPED: null})) };
        let nulls = tool.interface.outputs.iter().map(|it| (it.name.clone(), Value::Null));
        let kept = tool.updates.iter().map(|it| (format!("{it}{UPDATED}"), inputs[it].clone()));
        files.pack_fields(nulls.chain(kept).collect())
    }
}

/// JavaScript can hand `runtime` on in any way, so only its plainly harmless uses are ruled out.
fn may_read_amounts(code: &str) -> bool {
    let is_harmless = |rest: &str| {
        let mut ends = [".outdir", ".tmpdir", ".exitCode"].into_iter();
        ends.any(|field| rest.strip_prefix(field).is_some_and(|it| !it.starts_with("Size")))
    };
    !code.split("runtime").skip(1).all(is_harmless)
}

impl Files<'_> {
    /// One document for each field, on the port of that name.
    pub fn pack_fields(&mut self, object: Value) -> Result<Outputs> {
        let pack = |(name, value): (String, _)| {
            let output = self.pack(value).with_context(|| format!("output `{name}`"))?;
            Ok(Output { port: name.into(), ..output })
        };
        fields(object).map(pack).collect()
    }
}

fn fields(object: Value) -> impl Iterator<Item = (String, Value)> {
    if let Value::Object(fields) = object { fields } else { Default::default() }.into_iter()
}

/// The step's own port starts the workflow, which may have no inputs.
fn enter(interface: &Interface, given: Value, held: &Value, files: &mut Files) -> Result<Outputs> {
    let mut inputs = interface.admit(given, held, files).map_err(explain)?;
    inputs[""] = Value::Null;
    files.pack_fields(inputs)
}

fn leave(interface: &Interface, exit: Exit, made: Value, files: &mut Files) -> Result<Outputs> {
    let inputs = made.as_object().into_iter().flatten();
    let inputs = inputs.filter_map(|(name, it)| Some((name.strip_prefix(INPUT)?, it.clone())));
    let inputs = &inputs.collect();
    let context = Context { dialect: &interface.dialect, inputs, runtime: &Value::Null };
    let object = interface.release(made, true, &context, files)?;
    let mut outputs = Outputs::new();
    match exit {
        Exit::Values => return files.pack_fields(object),
        Exit::Object => outputs.push(files.pack(object)?),
        Exit::Documents | Exit::Results => {
            for ((name, value), output) in fields(object).zip(&interface.outputs) {
                let made = match exit {
                    Exit::Documents => exchange::export(value, &output.kind, files)?,
                    _ => vec![files.as_result(value)?],
                };
                outputs.extend(made.into_iter().map(|it| Output { port: (&name).into(), ..it }));
            }
        }
    }
    Ok(outputs)
}

/// The items of each array, as documents without keys.
fn columns(arrays: Value, files: &mut Files) -> Result<Vec<(String, Vec<Output>)>> {
    let column = |(name, value): (String, Value)| {
        let Value::Array(items) = value else {
            bail!("`{name}` is scattered, so it must be an array, not {}", object::sketch(&value));
        };
        let pack = |item| Ok(Output { port: (&name).into(), ..files.pack(item)? });
        let items = items.into_iter().map(pack).collect::<Result<_>>()?;
        Ok((name, items))
    };
    fields(arrays).map(column).collect()
}

fn keyed((position, output): (usize, Output)) -> Output {
    Output { own_key: Key::number(position as u64), ..output }
}

fn split_together(arrays: Value, files: &mut Files) -> Result<Outputs> {
    let columns = columns(arrays, files)?;
    for ((a, first), (b, second)) in columns.iter().zip(columns.iter().skip(1)) {
        let (m, n) = (first.len(), second.len());
        ensure!(m == n, "`dotproduct` needs equal lengths, but `{a}` has {m} and `{b}` has {n}");
    }
    Ok(columns
        .into_iter()
        .flat_map(|(_, items)| items.into_iter().enumerate().map(keyed))
        .collect())
}

fn split_crossed(arrays: Value, files: &mut Files) -> Result<Outputs> {
    let columns = columns(arrays, files)?;
    let lengths = Vec::from_iter(columns.iter().map(|(_, items)| items.len()));
    let total = lengths.iter().fold(1, |total: usize, &length| total.saturating_mul(length));
    ensure!(total <= MOST_ITEMS, "the cross product has over {MOST_ITEMS} combinations");
    let (mut outputs, mut stride) = (files.pack_fields(json!({SHAPE: lengths}))?, total);
    for (_, items) in columns.iter().filter(|_| total > 0) {
        stride /= items.len();
        outputs.extend((0..total).map(|at| keyed((at, items[at / stride % items.len()].clone()))));
    }
    Ok(outputs)
}
