//! Runs a batch system's commands, none of them for ever.

use anyhow::{Context, Result, bail};
use std::fs::File;
use std::io::{Read, Seek, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

/// `sbatch` itself keeps trying for two minutes when the controller's queue is full.
const PATIENCE: Duration = Duration::from_secs(150);
const PATIENCE_AT_THE_END: Duration = Duration::from_secs(10);

/// Shortens the wait for commands once the run is over.
#[derive(Clone, Default)]
pub struct Ending(Arc<AtomicBool>);

impl Ending {
    pub fn begin(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    /// Returns standard output. The error of a command that fails is its own words.
    pub fn run(&self, command: &mut Command, input: &str) -> Result<String> {
        let name = command.get_program().to_string_lossy().into_owned();
        let (mut output, mut errors) = (tempfile::tempfile()?, tempfile::tempfile()?);
        command.stdin(Stdio::piped()).stdout(output.try_clone()?).stderr(errors.try_clone()?);
        // Ctrl-C must not cut a request short, or its job could arrive after the clean-up.
        command.process_group(0);
        let mut child = command.spawn().with_context(|| format!("cannot run `{name}`"))?;
        if let Some(mut stdin) = child.stdin.take().filter(|_| !input.is_empty()) {
            let input = input.to_owned();
            std::thread::Builder::new().spawn(move || stdin.write_all(input.as_bytes()))?;
        }
        let Some(status) = self.wait(&mut child)? else { bail!("`{name}` timed out") };
        if status.success() {
            return text(&mut output);
        }
        match text(&mut errors)?.trim() {
            "" => bail!("`{name}` ended with {status}"),
            words => bail!("{words}"),
        }
    }

    fn wait(&self, child: &mut Child) -> Result<Option<ExitStatus>> {
        let began = Instant::now();
        loop {
            if let Some(status) = child.try_wait()? {
                return Ok(Some(status));
            }
            let is_ending = self.0.load(Ordering::Relaxed);
            if began.elapsed() > if is_ending { PATIENCE_AT_THE_END } else { PATIENCE } {
                child.kill()?;
                child.wait()?;
                return Ok(None);
            }
            let pause = began.elapsed() / 10;
            std::thread::sleep(pause.clamp(Duration::from_millis(1), Duration::from_millis(100)));
        }
    }
}

fn text(file: &mut File) -> Result<String> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
