//! Decides what a command is given, which is also what its results depend on.

use super::named_paths::added_folders;
use super::plain::Script;
use super::programs::{self, Programs};
use super::{Command, Delivery, NamedFiles, mentions, python_path, substitutions};
use crate::Context;
use crate::environment::{Environment, c_path, find_program, users_variable};
use crate::project::Snapshot;
use crate::scripts;
use anyhow::Result;
use levada_model::plan::{Action, Binding, Collect, Collected, Producer, Source, Step};
use levada_model::{Digest, Identity, MetaSight, Plan, Sight, StepId, StreamId};
use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

impl Command {
    pub fn prepare(
        plan: &Plan,
        id: StepId,
        text: &str,
        out: &[Collect],
        python_bin: Option<PathBuf>,
        context: &Context,
        programs: &mut Programs,
    ) -> Result<Self> {
        let mut command = Self::new(id, plan[id].clone(), text, python_bin, context, programs)?;
        command.out = match out {
            [] => vec![Collect { port: String::new(), what: Collected::Stdout, optional: false }],
            _ => out.to_owned(),
        };
        command.choose_deliveries(plan, &texts(&plan[id], text));
        command.locate_programs("bin", context, programs)?;
        Ok(command)
    }

    /// As yet with no outputs, deliveries or located programs.
    pub(super) fn new(
        id: StepId,
        step: Step,
        text: &str,
        python_bin: Option<PathBuf>,
        context: &Context,
        programs: &mut Programs,
    ) -> Result<Self> {
        let (settings, texts) = (&step.settings, texts(&step, text));
        let files = Snapshot::of_files(&step, &context.own_folders(&step.dir)?)?;
        let pip = crate::filter::pip::ingredient(&step)?;
        let bin = programs::reached_in(&step.dir.join("bin"), &texts, &files)?;
        let environment = Environment::new(&step, &named_variables(&step, text));
        let mut given = settings.env.keys().chain(&settings.secrets);
        let steers_bash = given.any(|name| mentions::is_shell_variable(name));
        // In a container, programs and absolute paths are the image's.
        let is_on_host = settings.container.is_none();
        let mut named =
            programs.named_by(text, files.texts().chain(bin.texts()), &environment.path);
        if let Some(prefix) = crate::conda::prefix(&step) {
            // The list of its packages stands for them, and is the same wherever it is built.
            named.retain(|name, _| {
                programs.find(name, &environment.path).is_some_and(|it| !it.starts_with(prefix))
            });
        }
        let mut sources = scripts::Source::among(files.texts().chain(bin.texts()));
        let named_files = match is_on_host {
            true => NamedFiles::new(text, &mut sources, &environment, &step.dir),
            false => NamedFiles::default(),
        };
        let substitutes = substitutions::substitutes(&texts, &sources);
        let script = Script::parse(text).filter(|_| is_on_host && !steers_bash && !substitutes);
        let bash = programs.find("bash", &environment.path).unwrap_or("/bin/bash".into());
        Ok(Self {
            id,
            bash: c_path(&bash)?,
            named_files,
            image: None,
            step,
            text: text.to_owned(),
            out: Vec::new(),
            script,
            substitutes,
            located: BTreeMap::new(),
            deliveries: Vec::new(),
            sees_key: true,
            programs: named,
            environment,
            files,
            bin,
            bin_folder: None,
            python_bin,
            pip,
        })
    }

    pub(super) fn scripts(&self) -> Vec<Cow<'_, str>> {
        let scripts = self.files.texts().chain(self.bin.texts());
        scripts.map(|(_, bytes)| String::from_utf8_lossy(bytes)).collect()
    }

    fn choose_deliveries(&mut self, plan: &Plan, texts: &[&str]) {
        let scripts = self.scripts();
        let all = || texts.iter().copied().chain(scripts.iter().map(|script| &**script));
        let names: BTreeSet<&str> = all().flat_map(mentions::names).collect();
        let reaches_into_inputs = all().any(mentions::reaches_into_inputs);
        let is_blind = self.files.is_empty()
            && self.bin.is_empty()
            && !names.contains("key")
            && !names.contains("in");
        let script = self.script.as_ref().filter(|script| script.is_straight());
        // One that names none of it can only be looking for its inputs, as `find .` does.
        let names_its_data = names.iter().any(|name| *name == "key" || name.starts_with("meta_"))
            || self.step.bindings.iter().any(|binding| names.contains(binding.name.as_str()));
        let delivery = |binding: &Binding| {
            let name = binding.name.as_str();
            // A program may be handed the name too, as in `sh -c 'cat "$x"'`.
            let is_only_read = || {
                let reads = script.map_or(0, |script| script.reads_of(name));
                let in_env = texts[1..].iter().flat_map(|text| mentions::names(text));
                let uses = mentions::uses(texts[0]).into_iter().map(|(used, _)| used).chain(in_env);
                reads > 0 && reads == uses.filter(|used| *used == name).count()
            };
            if binding.placed_as.is_some() || reaches_into_inputs {
                Delivery::Files
            } else if !names.contains(name) && names_its_data && holds_rows(plan, binding) {
                Delivery::Withheld
            } else if is_blind && !binding.mode.is_collection() && is_only_read() {
                Delivery::StandardInput
            } else {
                Delivery::Files
            }
        };
        let mut deliveries: Vec<_> = self.step.bindings.iter().map(delivery).collect();
        self.sees_key =
            deliveries.contains(&Delivery::Files) || !deliveries.contains(&Delivery::StandardInput);
        if self.sees_key {
            deliveries = as_files(&deliveries);
        }
        self.deliveries = deliveries;
    }

    /// The folder for its part of `bin/` is named after `label`.
    pub(super) fn locate_programs(
        &mut self,
        label: &str,
        context: &Context,
        programs: &mut Programs,
    ) -> Result<()> {
        if context.look_only {
            return Ok(());
        }
        if !self.bin.is_empty() {
            let folder = context.scratch.join(format!("{label}-{}", self.id.0));
            self.bin.place(&mut context.store.reader(), self.bin_folder.insert(folder))?;
        }
        for name in self.script.iter().flat_map(Script::programs) {
            let found = match name.contains('/') {
                true => Some(name.into()),
                false => find_program(name, self.bin_folder.iter().chain(&self.python_bin))
                    .or_else(|| programs.find(name, &self.environment.path)),
            };
            if let Some(found) = found {
                self.located.insert(name.to_owned(), c_path(&found)?);
            }
        }
        Ok(())
    }

    /// The ingredients that the text brings with it.
    pub(super) fn reach(&self) -> BTreeMap<String, Digest> {
        let mut ingredients = self.environment.ingredients.clone();
        ingredients.extend(self.pip.clone());
        if self.step.settings.container.is_none() {
            ingredients.extend(self.found_by_search());
        }
        ingredients.extend(self.files.ingredients("").chain(self.bin.ingredients("bin/")));
        ingredients.extend(self.programs.iter().map(|(name, d)| (format!("program {name}"), *d)));
        ingredients
    }

    /// The modules on `PYTHONPATH`, and the programs in folders that it adds to `PATH` itself.
    fn found_by_search(&self) -> BTreeMap<String, Digest> {
        let scripts = self.scripts();
        let texts = || [&*self.text].into_iter().chain(scripts.iter().map(|script| &**script));
        let added = |variable| {
            Vec::from_iter(texts().flat_map(|it| added_folders(variable, it, &self.environment)))
        };
        let mut folders = added("PYTHONPATH");
        folders.extend(self.environment.value("PYTHONPATH").iter().flat_map(std::env::split_paths));
        let mut found = python_path::ingredients(folders, texts());
        let (path, scripts) = (added("PATH"), self.files.texts().chain(self.bin.texts()));
        if !path.is_empty() {
            let named = Programs::default().named_by(&self.text, scripts, &path);
            found.extend(named.iter().map(|(name, d)| (format!("added program {name}"), *d)));
        }
        found
    }

    pub fn identity(&self) -> Identity {
        let Step { bindings, extension, .. } = &self.step;
        let inputs = bindings.iter().zip(&self.deliveries).map(|(binding, delivery)| {
            let Binding { name, mode, placed_as, .. } = binding;
            serde_json::json!([name, mode, placed_as, *delivery as u8])
        });
        let digest = |value: serde_json::Value| Digest::of(value.to_string().as_bytes());
        let mut ingredients = self.reach();
        ingredients.extend([
            ("command".into(), Digest::of(self.text.as_bytes())),
            ("inputs".into(), digest(inputs.collect())),
            ("out".into(), digest(serde_json::json!([self.out, extension]))),
        ]);
        let sight = |&delivery| Sight {
            content: delivery != Delivery::Withheld,
            key: delivery == Delivery::Files,
            meta: false,
        };
        Identity {
            ingredients,
            sees_key: self.sees_key,
            sees_meta: match &self.environment.meta_fields[..] {
                [] => MetaSight::Nothing,
                fields => MetaSight::Fields(fields.to_owned()),
            },
            bindings: self.deliveries.iter().map(sight).collect(),
            stateful: false,
        }
    }
}

/// The command's text, then those of its `env`.
pub(super) fn texts<'a>(step: &'a Step, text: &'a str) -> Vec<&'a str> {
    let env = step.settings.env.iter().flat_map(|(name, value)| [Some(name), value.as_ref()]);
    [text].into_iter().chain(env.flatten().map(String::as_str)).collect()
}

/// The same, with a file for each document that would come as standard input.
pub(super) fn as_files(deliveries: &[Delivery]) -> Vec<Delivery> {
    let staged = |&delivery| match delivery {
        Delivery::StandardInput => Delivery::Files,
        other => other,
    };
    deliveries.iter().map(staged).collect()
}

/// The params, meta fields and variables of the user's that the text names.
fn named_variables(step: &Step, text: &str) -> BTreeSet<String> {
    let exists = |name: &str| {
        step.params.contains_key(name)
            || name.starts_with("meta_")
            || users_variable(step, name).is_some()
    };
    let mut named = mentions::variables(text, exists);
    named.retain(|name| name != "key" && step.bindings.iter().all(|binding| binding.name != *name));
    named
}

fn holds_rows(plan: &Plan, binding: &Binding) -> bool {
    binding.streams.iter().chain(&binding.feedback).all(|&stream| is_rows(plan, stream))
}

fn is_rows(plan: &Plan, stream: StreamId) -> bool {
    match &plan[stream].producer {
        Producer::Input(input) => {
            plan[*input].stream == stream && matches!(plan[*input].source, Source::Rows { .. })
        }
        Producer::Caller { step, binding } => {
            let binding = &plan[*step].bindings[*binding];
            binding.feedback.is_none() && holds_rows(plan, binding)
        }
        Producer::Step { step, port } => match &plan[*step].action {
            Action::Command { out, .. } => (out.iter())
                .any(|part| part.port == *port && matches!(part.what, Collected::Rows { .. })),
            Action::Workflow { exports } => {
                exports.iter().any(|&(inner, outer)| outer == stream && is_rows(plan, inner))
            }
            Action::Python { .. } | Action::Filter { .. } | Action::Cwl { .. } => false,
            Action::Question(_) => false,
        },
    }
}
