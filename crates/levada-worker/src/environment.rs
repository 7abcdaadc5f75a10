//! The variables that a step is given, and which of them it depends on.

use crate::Context;
use levada_model::plan::{Step, Surroundings};
use levada_model::record::Failure;
use levada_model::{Digest, Identity, Meta, value_text};
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{CStr, CString, OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

/// The user's variables that every step is given, with all `LC_*`.
const BASE: &str = "HOME USER LOGNAME TMPDIR TZ LANG LANGUAGE LD_LIBRARY_PATH PYTHONPATH \
    PYTHONHOME VIRTUAL_ENV CONDA_PREFIX R_LIBS R_LIBS_USER R_LIBS_SITE PERL5LIB JAVA_HOME \
    CLASSPATH SSL_CERT_FILE SSL_CERT_DIR";
/// Set to the step's `cpus`, unless its `env` says otherwise.
const THREAD_COUNTS: &str = "cpus OMP_NUM_THREADS OPENBLAS_NUM_THREADS MKL_NUM_THREADS \
    NUMEXPR_NUM_THREADS RAYON_NUM_THREADS";
/// The MiB set aside for an attempt of a command.
pub const MEMORY: &str = "memory";
pub const GPUS: &str = "CUDA_VISIBLE_DEVICES";
const DEFAULT_PATH: &str = "/usr/local/bin:/usr/bin:/bin";
const META_PREFIX: &str = "meta_";

/// A process's whole environment.
#[derive(Clone, Debug, Default)]
pub struct Variables(BTreeMap<String, CString>);

impl Variables {
    pub fn set(&mut self, name: &str, value: impl AsRef<[u8]>) -> Result<(), Box<Failure>> {
        let entry = [name.as_bytes(), b"=", value.as_ref()].concat();
        let refusal = |reason: String| {
            Failure::invalid(format!("`${name}` {reason}; pass it as a document instead"))
        };
        if entry.len() >= levada_sys::MAX_ARGUMENT_BYTES {
            let limit = levada_sys::MAX_ARGUMENT_BYTES >> 10;
            return Err(refusal(format!(
                "is longer than the {limit} KiB that a variable can hold"
            )));
        }
        let entry = CString::new(entry)
            .map_err(|_| refusal("holds a NUL character, which a variable cannot".into()))?;
        self.0.insert(name.to_owned(), entry);
        Ok(())
    }

    pub fn unset(&mut self, name: &str) {
        self.0.remove(name);
    }

    pub fn get(&self, name: &str) -> Option<&[u8]> {
        Some(&self.0.get(name)?.as_bytes()[name.len() + 1..])
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &[u8])> {
        self.0.iter().map(|(name, entry)| (name.as_str(), &entry.as_bytes()[name.len() + 1..]))
    }

    /// For [`levada_sys::Launch::env`].
    pub fn entries(&self) -> Vec<&CStr> {
        self.0.values().map(CString::as_c_str).collect()
    }
}

pub struct Environment {
    /// For the step's identity.
    pub ingredients: BTreeMap<String, Digest>,
    /// The meta fields that are passed on, spelt as in their variables, less `meta_`.
    pub meta_fields: Vec<String>,
    /// For redaction, in all their spellings, the longest first.
    pub secret_values: Vec<Vec<u8>>,
    /// The folders of `PATH`, all absolute. A container has none of this machine's.
    pub path: Vec<PathBuf>,
    is_contained: bool,
    values: BTreeMap<String, Vec<u8>>,
    secrets: BTreeMap<String, Option<Vec<u8>>>,
}

impl Environment {
    /// `named` has the variables that the step's text uses, apart from its inputs; a filter has none.
    pub fn new(step: &Step, named: &BTreeSet<String>) -> Self {
        let settings = &step.settings;
        let users = |name: &str| users_variable(step, name).map(OsString::into_vec);
        let mut values: BTreeMap<_, _> = std::env::vars_os()
            .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_vec())))
            .filter(|(name, _)| is_base(name))
            .collect();
        let loaded = step.surroundings.loaded.iter();
        values.extend(loaded.map(|(name, value)| (name.clone(), value.clone().into_bytes())));
        // What describes this machine would mislead in an image, which has its own.
        let is_contained = settings.container.is_some();
        values.retain(|_, _| !is_contained);
        let mut ingredients = step.surroundings.ingredients.clone();
        let mut meta_fields = Vec::new();
        for name in named.iter().chain(settings.env.keys()).collect::<BTreeSet<_>>() {
            let in_env = settings.env.get(name);
            let is_machines = never_counts(name) || (is_contained && is_base(name));
            let (kind, value) = if settings.secrets.contains(name) {
                continue;
            } else if let Some(Some(text)) = in_env {
                ("variable", Some(text.clone().into_bytes()))
            } else if let Some(text) = step.spellings.get(name) {
                ("param", Some(text.clone().into_bytes()))
            } else if let Some(value) = step.params.get(name) {
                ("param", Some(value_text(value).into_owned().into_bytes()))
            } else if let Some(field) = name.strip_prefix(META_PREFIX) {
                meta_fields.push(field.to_owned());
                continue;
            } else if name == "cpus" || name == MEMORY || (in_env.is_none() && is_machines) {
                continue;
            } else {
                ("variable", users(name))
            };
            ingredients.insert(format!("{kind} {name}"), Digest::of_parts(&value));
            values.extend(value.map(|value| (name.clone(), value)));
        }
        let mut path = Vec::new();
        if !is_contained {
            let text =
                values.remove("PATH").or_else(|| users("PATH")).unwrap_or(DEFAULT_PATH.into());
            path.extend(
                std::env::split_paths(OsStr::from_bytes(&text)).flat_map(std::path::absolute),
            );
        }
        let secrets: BTreeMap<_, _> =
            settings.secrets.iter().map(|name| (name.clone(), users(name))).collect();
        let secret_values = crate::spellings::of_all(secrets.values().flatten());
        Self { ingredients, meta_fields, secret_values, path, is_contained, values, secrets }
    }

    /// The text of a variable that is the same for all activations.
    pub fn value(&self, name: &str) -> Option<&str> {
        str::from_utf8(self.values.get(name)?).ok()
    }

    /// The texts of the params and variables that the step names.
    pub fn named_values(&self) -> impl Iterator<Item = &str> {
        self.ingredients.keys().filter_map(|name| self.value(name.split_once(' ')?.1))
    }

    /// Each secret's value, with what stands for it in the journal.
    pub fn stand_ins(&self) -> impl Iterator<Item = (&str, String)> {
        self.secrets.iter().filter_map(|(name, value)| {
            let value = str::from_utf8(value.as_ref()?).ok().filter(|value| !value.is_empty())?;
            Some((value, format!("[secret {name}]")))
        })
    }

    pub fn gives(&self, name: &str) -> bool {
        let field = name.strip_prefix(META_PREFIX);
        self.values.contains_key(name)
            || self.secrets.contains_key(name)
            || self.meta_fields.iter().any(|own| Some(own.as_str()) == field)
    }

    /// What all activations of a task share. `bins` go first on `PATH`; `gpus` are the task's.
    pub fn variables(
        &self,
        context: &Context,
        cpus: u32,
        gpus: &[u32],
        bins: &[PathBuf],
    ) -> Result<Variables, Box<Failure>> {
        let mut variables = self.variables_without_secrets(context, cpus, gpus, bins)?;
        for (name, value) in &self.secrets {
            let missing = || format!("the secret `{name}` is not set; export it and run again");
            variables.set(name, value.as_ref().ok_or_else(|| Failure::invalid(missing()))?)?;
        }
        Ok(variables)
    }

    pub fn variables_without_secrets(
        &self,
        context: &Context,
        cpus: u32,
        gpus: &[u32],
        bins: &[PathBuf],
    ) -> Result<Variables, Box<Failure>> {
        let mut variables = Variables::default();
        for name in THREAD_COUNTS.split_whitespace() {
            variables.set(name, cpus.max(1).to_string())?;
        }
        // A step that asked for no GPU sees none, or it would take one from a step that did.
        variables.set(GPUS, context.gpu_ids(gpus).join(","))?;
        if !self.is_contained {
            let path = std::env::join_paths(bins.iter().chain(&self.path)).map_err(|_| {
                Failure::invalid(
                    "a folder with `:` in its path cannot go on PATH; use another `--home`",
                )
            })?;
            variables.set("PATH", path.as_bytes())?;
        }
        for (name, value) in
            self.values.iter().filter(|(name, _)| !self.secrets.contains_key(*name))
        {
            variables.set(name, value)?;
        }
        Ok(variables)
    }

    /// Sets the `meta_` variables for one activation, and unsets those that it has no field for.
    pub fn set_meta(&self, meta: &Meta, variables: &mut Variables) -> Result<(), Box<Failure>> {
        for field in &self.meta_fields {
            let name = format!("{META_PREFIX}{field}");
            match meta.get_as_variable(field) {
                Some(value) => variables.set(&name, value_text(value).as_bytes())?,
                None => variables.unset(&name),
            }
        }
        Ok(())
    }
}

/// A variable as the user would find it after loading the step's modules.
pub fn users_variable(step: &Step, name: &str) -> Option<OsString> {
    let Surroundings { users, loaded, .. } = &step.surroundings;
    match loaded.get(name).map(Some).or_else(|| users.get(name).map(Option::as_ref)) {
        Some(given) => given.map(OsString::from),
        None => std::env::var_os(name),
    }
}

/// The user's variables that a step takes and that are no matter of the machine, less its secrets.
pub fn portable_variables(step: &Step, identity: &Identity) -> Vec<String> {
    let named = identity.ingredients.keys().filter_map(|name| name.strip_prefix("variable "));
    let is_portable = |name: &&str| {
        !is_base(name) && *name != "PATH" && !matches!(step.settings.env.get(*name), Some(Some(_)))
    };
    named.filter(is_portable).map(String::from).collect()
}

pub fn is_base(name: &str) -> bool {
    name.starts_with("LC_") || BASE.split_whitespace().any(|base| base == name)
}

/// Given to all, and a matter of the machine alone, even where the text names it.
fn never_counts(name: &str) -> bool {
    let mut names = THREAD_COUNTS.split_whitespace().chain(["PATH", "HOME", "TMPDIR", GPUS]);
    names.any(|other| other == name)
}

/// The first executable file of that name in any of the folders.
pub fn find_program<'a>(
    name: &str,
    folders: impl IntoIterator<Item = &'a PathBuf>,
) -> Option<PathBuf> {
    folders.into_iter().map(|folder| folder.join(name)).find(|path| is_program(path))
}

pub fn is_program(path: &Path) -> bool {
    std::fs::metadata(path)
        .is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
}

/// A path as [`levada_sys::Launch`] takes it.
pub fn c_path(path: &Path) -> std::io::Result<CString> {
    Ok(CString::new(path.as_os_str().as_bytes())?)
}
