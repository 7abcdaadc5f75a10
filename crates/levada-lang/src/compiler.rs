//! Adds one workflow file to the plan.

use crate::action::ActionDraft;
use crate::arrange::arrange;
use crate::diagnostics::{Diagnostics, Result};
use crate::input::{InputDraft, InputReader, param_named_by};
use crate::node::{Entry, Node};
use crate::outputs::{self, OutputDraft};
use crate::params::ParamTable;
use crate::settings::Options;
use crate::step::{self, StepDraft};
use crate::streams::{StreamTable, add_stream, stream_name};
use crate::{Overrides, errors, keys, limits, yaml};
use levada_model::plan::{Action, Deliverable, Input, Loop, Producer, Source, Step};
use levada_model::{InputId, LoopId, Plan, StepId, StreamId};
use std::collections::HashSet;
use std::path::{Path, PathBuf};

pub struct Compiler<'a> {
    pub plan: Plan,
    pub report: Diagnostics,
    pub overrides: &'a Overrides,
    /// All the inputs that `-i` can replace.
    input_names: Vec<String>,
    /// What counts towards the limits.
    steps_read: usize,
    values_read: usize,
    values_copied: usize,
}

/// One reading of a workflow file: the top one, or an inner one for one of its callers.
pub struct Scope {
    /// As messages spell it.
    pub shown: PathBuf,
    /// The files that are being read, outermost first and ending in this one, with links resolved.
    pub files: Vec<PathBuf>,
    /// The `workflow:` steps that lead here, outermost first.
    pub callers: Vec<StepId>,
    pub dir: PathBuf,
    pub root: Node,
    pub params: ParamTable,
    pub defaults: Options,
    pub streams: StreamTable,
    /// The inputs that the caller's bindings replace.
    pub bound: HashSet<String>,
}

impl<'a> Compiler<'a> {
    pub fn compile(file: &Path, overrides: &'a Overrides) -> Result<Plan, Diagnostics> {
        let mut compiler = Self {
            plan: Plan::default(),
            report: Diagnostics::default(),
            overrides,
            input_names: Vec::new(),
            steps_read: 0,
            values_read: 0,
            values_copied: 0,
        };
        let result = compiler.add_top_file(file);
        compiler.report.ok(result);
        if !compiler.report.is_empty() {
            return Err(compiler.report);
        }
        compiler.plan.spell_keys();
        Ok(compiler.plan)
    }

    fn add_top_file(&mut self, file: &Path) -> Result<()> {
        let root = yaml::load(file, None, &mut self.report)?;
        let mut scope = self.open(file, root)?;
        scope.params.apply(self.overrides, &mut self.report);
        self.plan.file = scope.dir.join(file.file_name().unwrap_or_default());
        self.plan.params = scope.params.values();
        let folder =
            || scope.dir.file_name().map_or("workflow".into(), |n| n.display().to_string());
        self.plan.name = scope.root.read("name", &mut self.report, name).unwrap_or_else(folder);

        let outputs = self.add_file(&mut scope)?;
        let deliverable = |(draft, stream): (OutputDraft, _)| Deliverable {
            name: draft.name.text,
            stream,
            table: draft.table,
        };
        self.plan.outputs = outputs.into_iter().map(deliverable).collect();
        let known: Vec<_> = self.input_names.iter().map(String::as_str).collect();
        for (name, _) in &self.overrides.inputs {
            if !known.contains(&name.as_str()) {
                self.report.add(errors::unknown_input(name, &known));
            }
        }
        Ok(())
    }

    /// A scope as for the top file, with params at their defaults.
    pub fn open(&mut self, file: &Path, root: Node) -> Result<Scope> {
        self.values_read += root.weight;
        if self.values_read > limits::TOTAL_VALUES {
            return Err(errors::workflow_too_large(&root.span));
        }
        let known = keys::workflow();
        let mut all_known = true;
        for Entry { key, .. } in root.entries("a workflow, with `steps:`")? {
            // `x-` keys are a place for anchors.
            if !known.contains(&key.text.as_str()) && !key.text.starts_with("x-") {
                self.report.add(errors::unknown_top_key(key, &known));
                all_known = false;
            }
        }
        let is_empty =
            |steps: &Node| steps.is_null() || (steps.is_mapping() && steps.fields().is_empty());
        let no_steps = root.get("steps").is_none_or(is_empty);
        if no_steps && all_known {
            self.report.add(errors::no_steps(&root.get("steps").unwrap_or(&root).span));
        }
        let resolve = |path: &Path| {
            path.canonicalize().map_err(|error| errors::unreadable(None, path, &error))
        };
        Ok(Scope {
            shown: file.to_owned(),
            files: vec![resolve(file)?],
            callers: Vec::new(),
            dir: resolve(&file.with_file_name("."))?,
            params: ParamTable::declare(&root, &mut self.report),
            defaults: Options::default(),
            streams: StreamTable::default(),
            bound: HashSet::new(),
            root,
        })
    }

    /// Adds the file's inputs and steps, and returns its outputs. An error is a limit, past which
    /// nothing more is read.
    pub fn add_file(&mut self, scope: &mut Scope) -> Result<Vec<(OutputDraft, StreamId)>> {
        let root = scope.root.clone();
        if !self.overrides.is_outline {
            scope.params.require_values(!scope.callers.is_empty(), &mut self.report);
        }
        scope.defaults = scope.defaults.with(&root, &scope.dir, &mut self.report);

        let mut input_names = HashSet::new();
        for entry in root.section("inputs", "names with their files", &mut self.report) {
            self.report.ok(entry.key.check_name());
            input_names.insert(&entry.key.text);
            if !scope.bound.contains(&entry.key.text) {
                self.read_input(scope, entry);
            }
            if self.values_read > limits::TOTAL_VALUES {
                return Err(errors::workflow_too_large(&entry.key.span));
            }
        }

        let mut drafts = Vec::new();
        let copied = scope.params.weight() + scope.defaults.weight();
        for entry in root.section("steps", "names with their steps", &mut self.report) {
            self.steps_read += 1;
            self.values_copied += copied;
            if self.steps_read > limits::STEPS {
                return Err(errors::too_many_steps(&entry.key.span));
            } else if self.values_copied > limits::COPIED_VALUES {
                return Err(errors::params_too_large(&entry.key.span));
            }
            let draft =
                step::read(entry, &scope.dir, &scope.params, &scope.defaults, &mut self.report);
            if input_names.contains(&entry.key.text) {
                self.report.add(errors::name_taken(&entry.key, "an input"));
            } else {
                drafts.push(draft);
            }
        }
        self.add_steps(scope, drafts)?;

        let outputs = outputs::read_all(&root, &mut self.report).into_iter().filter_map(|output| {
            let stream = scope.streams.resolve(&output.stream, &mut self.plan, &mut self.report)?;
            Some((output, stream))
        });
        Ok(outputs.collect())
    }

    /// `name` as the whole plan knows it.
    pub fn qualified(&self, scope: &Scope, name: &str) -> String {
        match scope.callers.last() {
            Some(&caller) => format!("{}/{name}", self.plan[caller].name),
            None => name.into(),
        }
    }

    fn read_input(&mut self, scope: &mut Scope, Entry { key, value }: &Entry) {
        let name = self.qualified(scope, &key.text);
        let replacement = self.overrides.inputs.iter().rfind(|(other, _)| *other == name);
        let reader = InputReader {
            name: &name,
            dir: &scope.dir,
            params: &scope.params,
            replacement: replacement.map(|(_, text)| text.as_str()),
            is_outline: self.overrides.is_outline,
        };
        match reader.read(value, &mut self.report) {
            Some(draft) => self.add_input(scope, &key.text, draft),
            None => scope.streams.mark_broken(&key.text),
        }
        let swept = value.get("values").or(value.get("count")).and_then(param_named_by);
        self.plan.swept_params.extend(swept.map(Into::into));
        self.input_names.push(name);
    }

    fn add_input(&mut self, scope: &mut Scope, local_name: &str, draft: InputDraft) {
        let InputDraft { mut source, file_columns, optional } = draft;
        if let Source::Values(values) = &source {
            self.values_read += values.len();
        }
        let name = self.qualified(scope, local_name);
        let producer = Producer::Input(InputId(self.plan.inputs.len() as u32));
        let mut add = |column: &str| {
            let stream = add_stream(&mut self.plan, stream_name(&name, column), producer.clone());
            let within = self.hand_down(stream, &scope.callers);
            scope.streams.insert(stream_name(local_name, column), within);
            stream
        };
        let stream = add("");
        if let Source::Rows { files, .. } = &mut source {
            files.extend(file_columns.iter().map(|column| (column.clone(), add(column))));
        }
        self.plan.inputs.push(Input { name, stream, source, optional });
    }

    fn add_steps(&mut self, scope: &mut Scope, drafts: Vec<StepDraft>) -> Result<()> {
        let mut added = Vec::new();
        for stage in arrange(drafts, &mut self.report) {
            let mut members = Vec::new();
            let mut closed = None;
            for mut draft in stage {
                let id = self.add_step(scope, &mut draft)?;
                if let Some(until) = draft.until {
                    closed = Some(Loop { closer: id, until, max_rounds: draft.options.max_rounds });
                }
                members.push(id);
                added.push((id, draft.bindings));
            }
            if let Some(closed) = closed {
                let id = LoopId(self.plan.loops.len() as u32);
                members.iter().for_each(|step| self.plan.steps[step.index()].in_loop = Some(id));
                self.plan.loops.push(closed);
            }
        }
        // Only now do the streams that feed back exist.
        for (id, bindings) in added {
            for (position, draft) in bindings.iter().enumerate() {
                let mut resolve =
                    |name| scope.streams.resolve(name, &mut self.plan, &mut self.report);
                let streams = draft.streams.iter().filter_map(&mut resolve).collect();
                let feedback = draft.feedback.as_ref().and_then(resolve);
                let binding = &mut self.plan.steps[id.index()].bindings[position];
                (binding.streams, binding.feedback) = (streams, feedback);
            }
        }
        Ok(())
    }

    fn add_step(&mut self, scope: &mut Scope, draft: &mut StepDraft) -> Result<StepId> {
        let id = StepId(self.plan.steps.len() as u32);
        let name = draft.name.text.as_str();
        self.plan.steps.push(Step {
            name: self.qualified(scope, name),
            dir: scope.dir.clone(),
            params: scope.params.values(),
            spellings: scope.params.spellings(),
            caller: scope.callers.last().copied(),
            bindings: draft.bindings.iter().map(|binding| binding.unresolved()).collect(),
            by: draft.by.take(),
            skip_unmatched: draft.options.skip_unmatched,
            when: draft.when.take(),
            extension: draft.extension.take(),
            settings: draft.options.settings.clone(),
            ..Step::default()
        });
        let action = match draft.action.take() {
            Some(ActionDraft::Command { text, out }) => {
                for collect in &out {
                    scope.streams.add_port(&mut self.plan, name, id, &collect.port);
                }
                Some(Action::Command { text, out })
            }
            Some(ActionDraft::Filter { action, ports }) => {
                scope.streams.add_port(&mut self.plan, name, id, "");
                if ports.is_none() {
                    scope.streams.leave_open(name, id);
                }
                for port in ports.iter().flatten() {
                    scope.streams.add_port(&mut self.plan, name, id, port);
                }
                Some(action)
            }
            Some(ActionDraft::Workflow { file, params }) => {
                self.add_call(scope, id, draft, &file, params.as_ref())?
            }
            Some(ActionDraft::Cwl { file, params }) => {
                self.add_cwl(scope, id, draft, &file, params.as_ref())
            }
            Some(ActionDraft::Question(draft)) => {
                let files = draft.question.form().into_iter().flat_map(|form| form.files());
                for port in [""].into_iter().chain(files.map(|field| field.name.as_str())) {
                    scope.streams.add_port(&mut self.plan, name, id, port);
                }
                let settings = &mut self.plan.steps[id.index()].settings;
                *settings = draft.settings(settings);
                Some(Action::Question(draft.question))
            }
            None => None,
        };
        match action {
            Some(action) => self.plan.steps[id.index()].action = action,
            None => scope.streams.mark_broken(name),
        }
        Ok(id)
    }
}

fn name(node: &Node) -> Result<String> {
    let word = node.word("the workflow's name")?;
    if word.text.contains('/') { Err(errors::slash_in_name(&word.span)) } else { Ok(word.text) }
}
