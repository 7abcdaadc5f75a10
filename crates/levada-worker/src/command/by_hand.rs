//! A folder and a script with which a person can repeat one activation.

use super::execute::BASH_OPTIONS;
use super::{Command, Stop, identity};
use crate::Context;
use crate::by_hand::{quote, write_script};
use anyhow::{Result, anyhow};
use levada_model::Activation;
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
        script.map_err(|stop| match stop {
            Stop::Failed(failure) => anyhow!(failure.message),
            Stop::Cancelled => anyhow!("cancelled"),
            Stop::Fatal(error) => error,
        })
    }

    fn script_by_hand(
        &self,
        context: &Context,
        activation: &Activation,
        folder: &Path,
    ) -> Result<PathBuf, Stop> {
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

        let options = BASH_OPTIONS.map(|option| option.to_bytes()).join(&b' ');
        let text = quote(self.text.as_bytes());
        let command = [b"bash ", &options[..], b" -c -- ", &text, b" < /dev/null\n"].concat();
        Ok(write_script(folder, &variables, &settings.secrets, vec![command])?)
    }
}
