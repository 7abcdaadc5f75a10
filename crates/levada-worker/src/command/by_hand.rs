//! A folder and a script with which a person can repeat one activation.

use super::execute::BASH_OPTIONS;
use super::{Command, Stop, identity};
use crate::Context;
use anyhow::{Result, anyhow};
use levada_model::Activation;
use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

impl Command {
    /// The command runs in `work`, so that it meets nothing but its inputs.
    pub fn stage_by_hand(
        &self,
        context: &Context,
        activation: &Activation,
        folder: &Path,
    ) -> Result<PathBuf> {
        let script = self.script_by_hand(context, activation, &std::path::absolute(folder)?);
        let script = script.map_err(|stop| match stop {
            Stop::Failed(failure) => anyhow!(failure.message),
            Stop::Cancelled => anyhow!("cancelled"),
            Stop::Fatal(error) => error,
        })?;
        let path = folder.join("run.sh");
        fs_err::write(&path, script)?;
        fs_err::set_permissions(&path, Permissions::from_mode(0o755))?;
        Ok(path)
    }

    fn script_by_hand(
        &self,
        context: &Context,
        activation: &Activation,
        folder: &Path,
    ) -> Result<Vec<u8>, Stop> {
        let (work, bin) = (folder.join("work"), folder.join("bin"));
        let mut reader = context.store.reader();
        fs_err::create_dir_all(&work)?;
        self.bin.place(&mut reader, &bin)?;
        let bins = (!self.bin.is_empty()).then_some(bin).into_iter().chain(self.python_bin.clone());
        let settings = &self.step.settings;
        let (gpus, bins) = (Vec::from_iter(0..settings.gpus), Vec::from_iter(bins));
        let mut variables =
            self.environment.variables_without_secrets(context, settings.cpus, &gpus, &bins)?;
        self.set_memory(settings.memory, &mut variables)?;
        let deliveries = identity::as_files(&self.deliveries);
        self.stage(activation, &deliveries, &mut reader, &work, &mut variables)?;

        let mut lines = vec![b"exec env -i".to_vec()];
        for (name, value) in variables.iter() {
            lines.push([quote(name.as_bytes()), quote(value)].join(&b'='));
        }
        for name in &settings.secrets {
            lines.push(format!("{name}=\"${{{name}:?export this secret first}}\"").into());
        }
        let options = BASH_OPTIONS.map(|option| option.to_bytes()).join(&b' ');
        let text = quote(self.text.as_bytes());
        lines.push([b"bash ", &options[..], b" -c -- ", &text, b" < /dev/null\n"].concat());
        let start = b"#!/bin/sh\ncd -- \"$(dirname -- \"$0\")/work\" || exit\n";
        Ok([&start[..], &lines.join(&b" \\\n  "[..])].concat())
    }
}

/// One word of a shell script.
fn quote(text: &[u8]) -> Vec<u8> {
    if text.iter().all(|byte| byte.is_ascii_alphanumeric() || b"_-./:,".contains(byte))
        && !text.is_empty()
    {
        return text.to_owned();
    }
    let pieces: Vec<_> = text.split(|&byte| byte == b'\'').collect();
    [b"'", &pieces.join(&br"'\''"[..])[..], b"'"].concat()
}
