//! A CWL process as the inner workflow of a `cwl:` step.

use super::wiring::Link;
use super::{Compiler, Job, Options, split_fragment};
use crate::document::Node;
use crate::exchange::Import;
use crate::links::Sink;
use crate::mistake::{Mistake, Result, suggestion};
use crate::operation::{Exit, Work};
use crate::process::Interface;
use crate::types::Type;
use crate::value::{location, object};
use levada_model::plan::{Binding, Mode, Settings};
use levada_model::{Plan, StepId, StreamId};
use serde_json::Value;
use std::path::Path;

pub struct Embedding<'a> {
    pub file: &'a Path,
    /// It is in the plan, with its bindings.
    pub caller: StepId,
    /// The step's own `params`. Its file's params go to the inputs of the same names too.
    pub params: Vec<(String, Value)>,
    pub settings: Settings,
    pub allows_containers: bool,
}

/// Adds the inner steps, and returns the inner stream of each output.
pub fn embed(plan: &mut Plan, embedding: Embedding) -> Result<Vec<(String, StreamId)>> {
    let Embedding { file, caller, params, settings, allows_containers } = embedding;
    let (step, (file, id)) = (plan[caller].clone(), split_fragment(file)?);
    let options = Options { job: Some(Job::default()), allows_containers, ..Options::default() };
    let mut compiler = Compiler::new(plan, &options, settings, step.dir.clone());
    let process = compiler.open(&file, id.as_deref(), None)?;
    let inputs = &process.interface.inputs;
    let known = inputs.iter().map(|input| &*input.name);
    for name in step.bindings.iter().map(|it| &it.name).chain(params.iter().map(|it| &it.0)) {
        if !known.clone().any(|input| input == name) {
            let hint = suggestion(name, known);
            return Err(Mistake::new(format!("this process has no input `{name}`{hint}")));
        }
    }

    let held_by_process = compiler.reader.held.clone();
    let mut entry = compiler.draft(":inputs", Some(caller), process.node.need("inputs")?);
    for (position, binding) in step.bindings.iter().enumerate() {
        let mode = if binding.mode.is_collection() { Mode::All } else { Mode::With };
        let stream = compiler.handed_in(caller, position);
        entry.bind(&binding.name, mode, vec![stream]);
        entry.make_optional(position);
    }
    for input in
        inputs.iter().filter(|it| !step.bindings.iter().any(|binding| binding.name == it.name))
    {
        let own = params.iter().find(|(name, _)| *name == input.name).map(|(_, value)| value);
        let Some(value) = own.or_else(|| step.params.get(&input.name)) else {
            if input.default.is_none() && !input.kind.fits(&Value::Null) {
                let name = &input.name;
                return Err(Mistake::new(format!(
                    "this process needs `{name}`; give it a stream or a param"
                )));
            }
            continue;
        };
        let mut value = with_files(value.clone(), &input.kind, &step.dir);
        object::anchor(&mut value, &step.dir).map_err(Mistake::new)?;
        let written = Node::from_value(&process.node.at, value);
        let default = Some(compiler.reader.literal(&written, Some(input), &process.scope)?);
        entry.operation.sinks.push(Sink { name: input.name.clone(), default, ..Sink::default() });
    }
    let interface = Interface { outputs: Vec::new(), ..process.interface.clone() };
    entry.operation.work = Work::Import(interface, step.bindings.iter().map(import).collect());
    let held = std::mem::take(&mut compiler.reader.held);
    let entry = compiler.add(entry, &held)?;

    let links = inputs.iter().map(|it| Link::Whole(vec![compiler.port(entry, &it.name)])).collect();
    let name = file.file_stem().unwrap_or_default().to_string_lossy();
    let exit = compiler.add_process(
        &process,
        &name,
        links,
        &held_by_process,
        Some(caller),
        Exit::Documents,
    )?;
    compiler.plan.inner_files.append(&mut compiler.reader.loader.read);
    let names = process.interface.outputs.iter().map(|output| output.name.clone());
    Ok(names.map(|name| (name.clone(), compiler.port(exit, &name))).collect())
}

/// Within a firing, a document that is the same for all has the firing's key, so it goes by its input.
fn import(binding: &Binding) -> Import {
    let is_shared = matches!(binding.mode, Mode::With | Mode::Lookup { .. } | Mode::Cross);
    let stem = if is_shared { &binding.name } else { "{key}" };
    let basename = binding.placed_as.as_ref().map(|it| it.replace(".{ext}", "{ext}"));
    Import { input: binding.name.clone(), basename: basename.unwrap_or(format!("{stem}{{ext}}")) }
}

/// Text is a path where a File or a Directory is wanted.
fn with_files(value: Value, kind: &Type, dir: &Path) -> Value {
    match (value, kind.item()) {
        (Value::Array(items), Some(kind)) => {
            items.into_iter().map(|it| with_files(it, kind, dir)).collect()
        }
        (Value::String(path), _)
            if kind.allows(|it| matches!(it, Type::File | Type::Directory)) =>
        {
            let path = dir.join(path);
            object::new(path.is_dir(), location::of_path(&path))
        }
        (value, _) => value,
    }
}
