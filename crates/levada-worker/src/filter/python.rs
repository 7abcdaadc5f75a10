//! Finds a Python, gives it the runtime that is embedded here, and reads what only it reports.

use super::contained::Contained;
use super::host::Host;
use super::{path_text, pip};
use crate::Context;
use crate::container::Image;
use crate::environment::{find_program, is_base, users_variable};
use anyhow::{Context as _, Result, ensure};
use levada_model::Digest;
use levada_model::plan::{Action, Step};
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::Read;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

macro_rules! embed {
    ($($name:literal)*) => {
        [$(($name, include_str!(concat!("../../../../python/levada/", $name, ".py")))),*]
    };
}

const RUNTIME: &[(&str, &str)] = &embed!(
    "__init__" "_alarm" "_annotations" "_arrays" "_calls" "_census" "_changes" "_children"
    "_describe" "_handover" "_imports" "_inputs" "_json_text" "_kinds" "_links" "_main" "_mentions"
    "_modules" "_observe" "_packages" "_pickling" "_pieces" "_reach" "_relay" "_results" "_returned"
    "_saving" "_sharing" "_signatures" "_stand_ins" "_tracebacks" "_uses" "_wire" "_workdir"
);

/// The runtime goes first on the path, so that no installed copy shadows it. On a full disk, older
/// Pythons keep bytecode that they have written only in part, and would fail on it ever after.
const BOOTSTRAP: &str = "import os, sys, _frozen_importlib_external as it
if sys.version_info < (3, 9): sys.exit('Levada needs Python 3.9 or later: ' + sys.executable)
sys.path[:] = [sys.argv.pop()] + [p for p in sys.path if p]
class Loader(it.SourceFileLoader):
    def get_code(self, name):
        try: return super().get_code(name)
        except (EOFError, ValueError):
            try: os.remove(it.cache_from_source(self.path))
            except OSError: pass
            return self.source_to_code(self.get_data(self.path), self.path)
for p in sys.path[0], sys.path[0] + '/levada':
    sys.path_importer_cache[p] = it.FileFinder(p, (Loader, ['.py']))
from levada._main import main
main()";

/// The order of a set must not differ from run to run.
const DEFAULTS: &[(&str, &str)] = &[("PYTHONHASHSEED", "0")];

/// Looks for each thing once, and only when a step needs it.
pub struct Pythons<'a> {
    context: &'a Context,
    /// By the step's folder, which a version manager may go by, and its `PATH`.
    interpreters: BTreeMap<(PathBuf, OsString), PathBuf>,
}

impl<'a> Pythons<'a> {
    pub fn new(context: &'a Context) -> Self {
        Self { context, interpreters: BTreeMap::new() }
    }

    /// Whether it is a Python step, and there is a Python to read its code.
    pub fn can_read(&mut self, step: &Step) -> bool {
        matches!(step.action, Action::Python { .. }) && self.interpreter(step).is_ok()
    }

    fn interpreter(&mut self, step: &Step) -> Result<PathBuf> {
        if let Some(prefix) = crate::conda::prefix(step) {
            let python = prefix.join("bin/python3");
            ensure!(python.is_file(), "the conda environment has no Python; add `python` to it");
            return Ok(python);
        }
        let place = (step.dir.clone(), users_variable(step, "PATH").unwrap_or_default());
        if !self.interpreters.contains_key(&place) {
            self.interpreters.insert(place.clone(), find_interpreter(&place.0, &place.1)?);
        }
        Ok(self.interpreters[&place].clone())
    }

    /// The `bin` folder of the step's `pip:` environment; none if that may not be built now.
    pub fn environment(&mut self, step: &Step) -> Result<Option<PathBuf>> {
        pip::environment(self.context, &self.interpreter(step)?, step)
    }

    pub fn host(
        &mut self,
        step: &Step,
        file: &Path,
        bin: Option<PathBuf>,
        image: Option<Image>,
    ) -> Result<Host> {
        let context = self.context;
        let interpreter = match &bin {
            Some(bin) => bin.join("python3"),
            None if image.is_some() => "python3".into(),
            None => self.interpreter(step)?,
        };
        let may_import =
            (bin.is_some() || step.settings.pip.is_empty()) && step.surroundings.lack.is_none();
        // Unbuffered, so that a print is in the log before its call ends, even one from C.
        let options = [if context.look_only { "-uB" } else { "-u" }, "-c", BOOTSTRAP];
        let command = [interpreter.into()].into_iter().chain(options.map(OsString::from));
        let runtime = install_runtime(context)?;
        let command = command.chain([runtime.clone().into()]).collect();
        let mut host = Host::new(step, command, Vec::from_iter(bin));
        host.defaults = DEFAULTS;
        host.hidden = context.own_folders(&step.dir)?;
        host.ingredients.extend(pip::ingredient(step)?);
        let mut roots = vec![path_text(&root(&step.dir.join(file)))?, path_text(&step.dir)?];
        roots.dedup();
        let shown =
            roots.iter().map(|root| levada_model::paths::plain(Path::new(root))).chain([runtime]);
        host.contained = image.map(|image| Contained { image, shown: shown.collect() });
        host.python = json!({
            "folder": path_text(&step.dir)?,
            "roots": roots,
            "hidden": host.hidden.iter().map(|path| path_text(path)).collect::<Result<Vec<_>>>()?,
            "may_import": may_import,
        });
        Ok(host)
    }
}

/// A version manager's `python3` is a slow script, so that is asked once for the real program.
fn find_interpreter(dir: &Path, path: &OsString) -> Result<PathBuf> {
    let found = find_program("python3", &Vec::from_iter(std::env::split_paths(path)));
    let found = found.context("there is no `python3` on PATH; install Python 3.9 or later")?;
    let found = std::path::absolute(found)?;
    let mut start = [0; 2];
    fs_err::File::open(&found)?.read_exact(&mut start)?;
    if &start != b"#!" {
        return Ok(found);
    }
    let question = ["-ESc", "import sys; sys.stdout.write(sys.executable)"];
    let answer = Command::new(&found).args(question).current_dir(dir).stdin(Stdio::null()).output();
    let answer = answer.with_context(|| format!("cannot start {}", found.display()))?;
    let complaint = String::from_utf8_lossy(&answer.stderr);
    ensure!(answer.status.success(), "{} does not work: {}", found.display(), complaint.trim());
    Ok(OsString::from_vec(answer.stdout).into())
}

/// Returns the folder that holds the package. In the cache, its bytecode outlives the run.
fn install_runtime(context: &Context) -> Result<PathBuf> {
    let digest = Digest::of_parts(RUNTIME.iter().flat_map(|(name, text)| [name, text]));
    let name = format!("python-{digest:.16}");
    let cache = std::path::absolute(&context.cache)?;
    let is_read_only = context.look_only && !cache.join(&name).is_dir();
    let parent = if is_read_only { &context.scratch } else { &cache };
    let folder = parent.join(name);
    let is_whole = |(name, text): &(&str, &str)| {
        let file = std::fs::metadata(folder.join(format!("levada/{name}.py")));
        file.is_ok_and(|file| file.len() == text.len() as u64)
    };
    for (name, text) in RUNTIME.iter().filter(|module| !is_whole(module)) {
        let package = folder.join("levada");
        fs_err::create_dir_all(&package)?;
        // Renamed into place, since another run may be importing it.
        let draft = package.join(format!("{name}.{}.draft", std::process::id()));
        fs_err::write(&draft, text)?;
        fs_err::rename(draft, package.join(format!("{name}.py")))?;
    }
    Ok(folder)
}

/// The folder from which a file is imported: its own, or the one that holds its package.
pub fn root(file: &Path) -> PathBuf {
    let plain = levada_model::paths::plain(file);
    let root = plain.ancestors().skip(1).find(|folder| !folder.join("__init__.py").is_file());
    root.unwrap_or(&plain).to_owned()
}

pub fn entry(step: &Step) -> Value {
    match &step.action {
        Action::Python { file, name } => {
            json!({"file": file.to_string_lossy(), "name": name, "params": step.params})
        }
        _ => Value::Null,
    }
}

/// Takes what the runtime found out for all steps. Returns whether its process is still unused.
pub fn learn_of_host(host: &mut Host, mut found: Value) -> Result<bool> {
    host.packages = serde_json::from_value(found["packages"].take())?;
    host.ingredients.insert("python".into(), digest(&found["version"]));
    for field in ["sources", "modules", "stamps"] {
        host.python[field] = found[field].take();
    }
    Ok(found["imported"] == false)
}

/// Takes from a step's recipe what makes its identity, and leaves what a process needs to run it.
pub fn take_ingredients(step: &Step, recipe: &mut Value) -> Result<Vec<(String, Digest)>> {
    let signature = json!([recipe["module"], recipe["name"], recipe["parts"]]);
    let mut ingredients = vec![("signature".into(), digest(&signature))];
    for (field, kind) in [("code", "code"), ("packages", "package")] {
        let parts: BTreeMap<String, Value> = serde_json::from_value(recipe[field].take())?;
        ingredients
            .extend(parts.iter().map(|(name, part)| (format!("{kind} {name}"), digest(part))));
    }
    let settings = &step.settings;
    for name in serde_json::from_value::<Vec<String>>(recipe["variables"].take())? {
        let is_declared = settings.env.contains_key(&name) || settings.secrets.contains(&name);
        if is_base(&name) && !is_declared && settings.container.is_none() {
            let value = users_variable(step, &name).map(OsString::into_vec);
            ingredients.push((format!("variable {name}"), Digest::of_parts(value)));
        }
    }
    Ok(ingredients)
}

fn digest(value: &Value) -> Digest {
    Digest::of(value.to_string().as_bytes())
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_module_of_the_runtime_is_embedded() {
        let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/../../python/levada");
        let files = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().file_name());
        let mut names: Vec<_> =
            files.filter_map(|name| Some(name.to_str()?.strip_suffix(".py")?.to_owned())).collect();
        // This one is run on its own.
        names.retain(|name| name != "_unpack");
        names.sort();
        assert_eq!(names, Vec::from_iter(super::RUNTIME.iter().map(|(name, _)| *name)));
    }
}
