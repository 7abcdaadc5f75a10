//! What to lay out and start for a CommandLineTool, and what it made. Nothing here writes a file.

mod command_line;
mod outputs;
mod resources;
mod staging;

use crate::expression::{Context, as_text};
use crate::process::{Dirent, Tool};
use crate::value::{Files, object};
use anyhow::{Context as _, Result, bail, ensure};
use levada_model::Content;
use levada_model::paths;
use serde_json::Value;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// A container has all at the same paths, except perhaps the output directory.
pub struct Folders {
    pub output: PathBuf,
    pub output_as_seen: PathBuf,
    pub temporary: PathBuf,
    pub inputs: PathBuf,
    pub is_contained: bool,
}

impl Folders {
    /// Where something lies that the tool knows by this path.
    fn on_host(&self, seen: &Path) -> PathBuf {
        let seen = paths::plain(&self.output_as_seen.join(seen));
        match seen.strip_prefix(&self.output_as_seen) {
            Ok(rest) => paths::plain(&self.output.join(rest)),
            Err(_) => seen,
        }
    }

    /// The real path of something that the tool made, which a link must not lead elsewhere.
    pub fn within_reach(&self, path: &Path) -> Result<PathBuf> {
        let real_path = fs_err::canonicalize(path)?;
        ensure!(
            [&self.output, &self.inputs, &self.temporary]
                .iter()
                .any(|it| real_path.starts_with(it)),
            "the output {} leads to {}, which is outside the tool's directories",
            path.strip_prefix(&self.output).unwrap_or(path).display(),
            real_path.display()
        );
        Ok(real_path)
    }

    fn within_output(&self, field: &str, seen: &str) -> Result<PathBuf> {
        let path = self.on_host(Path::new(seen));
        ensure!(path.starts_with(&self.output), "`{field}` leaves the output directory: {seen}");
        Ok(path)
    }
}

/// Paths are the host's.
pub struct Invocation {
    /// What to copy where, before the start.
    pub placements: Vec<(PathBuf, Content)>,
    /// What a container must have elsewhere: each path with the one inside.
    pub mounts: Vec<(PathBuf, PathBuf)>,
    pub words: Vec<String>,
    pub variables: Vec<(String, String)>,
    pub stdin: Option<PathBuf>,
    pub stdout: Option<PathBuf>,
    pub stderr: Option<PathBuf>,
    pub time_limit: Option<Duration>,
    pub has_network: bool,
    inputs: Value,
    runtime: Value,
    /// The inputs that change in place, with their locations in the output directory.
    updated: HashMap<String, Value>,
}

impl Tool {
    pub fn invoke(
        &self,
        mut inputs: Value,
        held: &Value,
        folders: &Folders,
        files: &mut Files,
    ) -> Result<Invocation> {
        let mut stage = staging::Stage::new(folders);
        stage.place_inputs(&mut inputs, files)?;
        let mut runtime = self.runtime(&inputs)?;
        runtime["outdir"] = folders.output_as_seen.to_string_lossy().into();
        runtime["tmpdir"] = folders.temporary.to_string_lossy().into();
        let listed = stage.place_work_dir(self, &self.context(&inputs, &runtime), held, files);
        listed.context("InitialWorkDirRequirement")?;
        let mut updated = HashMap::new();
        for name in &self.updates {
            let mut value = inputs[name].clone();
            stage.follow(&mut value, false)?;
            updated.insert(name.clone(), value);
        }
        stage.follow(&mut inputs, true)?;

        let context = self.context(&inputs, &runtime);
        let text = |field: &Option<String>| {
            field.as_ref().map(|it| context.text(it, &Value::Null)).transpose()
        };
        let stream =
            |name, field| text(field)?.map(|it| folders.within_output(name, &it)).transpose();
        let home = [("HOME", &runtime["outdir"]), ("TMPDIR", &runtime["tmpdir"])];
        let mut variables = Vec::from(home.map(|(name, path)| (name.to_owned(), as_text(path))));
        for (name, value) in &self.variables {
            variables.push((name.clone(), as_text(&context.evaluate(value, &Value::Null)?)));
        }
        let time_limit = match context.resolve(&self.time_limit, &Value::Null)? {
            Value::Null => 0,
            limit => limit.as_u64().with_context(|| format!("`timelimit` cannot be {limit}"))?,
        };
        let (placements, mounts) = stage.finish();
        Ok(Invocation {
            placements,
            mounts,
            words: command_line::build(self, &context)?,
            variables,
            stdin: text(&self.stdin)?.map(|path| folders.on_host(Path::new(&path))),
            stdout: stream("stdout", &self.stdout)?,
            stderr: stream("stderr", &self.stderr)?,
            time_limit: (time_limit > 0).then(|| Duration::from_secs(time_limit)),
            has_network: context.resolve(&self.network, &Value::Null)? == true,
            updated,
            inputs,
            runtime,
        })
    }

    /// The words of the command line that are the same for all inputs.
    pub fn fixed_words(&self) -> impl Iterator<Item = &String> {
        self.base_command.iter().chain(self.arguments.iter().flat_map(|it| &it.value_from))
    }

    /// The files that its document spells out, each with its name and text as written.
    pub fn written_files(&self) -> impl Iterator<Item = (&str, &str)> {
        self.work_dir.iter().filter_map(|dirent| match dirent {
            Dirent::Entry { name, entry } => Some((name.as_deref()?, entry.as_str())),
            _ => None,
        })
    }

    /// The output object of an ExpressionTool.
    pub(crate) fn evaluate(&self, code: &str, inputs: &Value, files: &mut Files) -> Result<Value> {
        let runtime = self.runtime(inputs)?;
        let context = self.context(inputs, &runtime);
        let made = context.evaluate(code, &Value::Null)?;
        if !made.is_object() {
            bail!("`expression` must give an object, but gave {}", object::sketch(&made));
        }
        self.interface.release(made, false, &context, files)
    }

    fn context<'a>(&'a self, inputs: &'a Value, runtime: &'a Value) -> Context<'a> {
        Context { dialect: &self.interface.dialect, inputs, runtime }
    }
}
