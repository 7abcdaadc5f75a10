//! Reads a built environment. That takes no conda, so machines that share it need none.

use crate::environment::{is_base, users_variable};
use anyhow::{Context as _, Result, ensure};
use levada_model::Digest;
use levada_model::plan::Step;
use serde::Deserialize;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

pub const PREFIX: &str = "CONDA_PREFIX";
/// Prints all variables, once the scripts have run.
const ACTIVATE: &str = r#"for script in "$@"; do . "$script" >&2; done; /usr/bin/env -0"#;
const BASHS_OWN: [&str; 4] = ["_", "PWD", "OLDPWD", "SHLVL"];

type Variables = BTreeMap<String, String>;

#[derive(Deserialize)]
struct Package {
    name: String,
    version: String,
    build: String,
    md5: Option<String>,
}

#[derive(Deserialize)]
struct State {
    #[serde(default)]
    env_vars: Variables,
}

/// Covers each package's exact build, and the versions of what pip added. The address that a
/// package came from is left out, so that a mirror makes no difference.
pub fn digest(prefix: &Path) -> Result<Digest> {
    let mut lines = BTreeSet::new();
    for path in entries(&prefix.join("conda-meta"), "json") {
        let Package { name, version, build, md5 } = read(&path)?;
        lines.insert(format!("{name} {version} {build} {}", md5.unwrap_or_default()));
    }
    for folder in std::fs::read_dir(prefix.join("lib")).into_iter().flatten().flatten() {
        let records = entries(&folder.path().join("site-packages"), "dist-info");
        lines.extend(records.iter().filter_map(|path| Some(path.file_name()?.to_str()?.into())));
    }
    Ok(Digest::of_parts(lines))
}

/// The variables that `conda activate` would set.
pub fn activate(prefix: &Path, step: &Step) -> Result<Variables> {
    let text = prefix.to_str().filter(|text| !text.contains(':'));
    let text = text.context("conda needs a path in UTF-8 with no `:`; use another `--home`")?;
    let path = users_variable(step, "PATH").unwrap_or_default();
    let mut variables = Variables::from([
        (PREFIX.into(), text.into()),
        ("PATH".into(), format!("{text}/bin:{}", path.display())),
        ("PYTHONNOUSERSITE".into(), "1".into()),
    ]);
    for file in entries(&prefix.join("etc/conda/env_vars.d"), "json") {
        variables.extend(read::<Variables>(&file)?);
    }
    let state = prefix.join("conda-meta/state");
    if state.is_file() {
        variables.extend(read::<State>(&state)?.env_vars);
    }
    let scripts = entries(&prefix.join("etc/conda/activate.d"), "sh");
    if !scripts.is_empty() {
        variables = after_scripts(&scripts, &variables, step)?;
    }
    Ok(variables)
}

/// The scripts see only what every step does, so all else that they leave is theirs.
fn after_scripts(scripts: &[PathBuf], own: &Variables, step: &Step) -> Result<Variables> {
    let base = std::env::vars_os().filter(|(name, _)| name.to_str().is_some_and(is_base));
    let mut bash = Command::new("bash");
    bash.args(["--norc", "-c", ACTIVATE, "bash"]).args(scripts).stdin(Stdio::null());
    let answer = bash.env_clear().envs(base).envs(&step.surroundings.loaded).envs(own).output()?;
    ensure!(
        answer.status.success() && !answer.stdout.is_empty(),
        "the conda environment's activation scripts failed: {}",
        String::from_utf8_lossy(&answer.stderr).trim()
    );
    let listed = String::from_utf8_lossy(&answer.stdout);
    let pairs = listed.split('\0').filter_map(|entry| entry.split_once('='));
    let meant = pairs.filter(|(name, _)| !BASHS_OWN.contains(name));
    Ok(meant.map(|(name, value)| (name.to_owned(), value.to_owned())).collect())
}

/// In order of their names.
fn entries(folder: &Path, extension: &str) -> Vec<PathBuf> {
    let paths = std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let wanted = paths.filter(|path| path.extension().is_some_and(|own| own == extension));
    BTreeSet::from_iter(wanted).into_iter().collect()
}

fn read<T: serde::de::DeserializeOwned>(path: &Path) -> Result<T> {
    serde_json::from_slice(&fs_err::read(path)?)
        .with_context(|| format!("cannot read {}", path.display()))
}
