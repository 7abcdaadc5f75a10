//! The calls that the command makes for runs and tasks.

use super::{Remote, escaped};
use crate::api::commands::{self, CommandLine};
use crate::api::signals::Addressee;
use crate::api::tasks::{Assignment, TaskChoice, TaskPage};
use crate::api::workflows::{AllStarted, NewRun};
use anyhow::{Context, Result, bail, ensure};
use levada_cluster::{Package, Start};
use levada_inspect::task::{SignalView, TaskView};
use levada_journal::Version;
use levada_model::question::Fields;
use levada_model::record::RunId;
use levada_model::value_text;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use ureq::http::Method;
use ureq::unversioned::multipart::{Form, Part};

impl Remote {
    /// Passes on what the command prints, and returns its exit status.
    pub fn command(&self, words: Vec<String>) -> Result<u8> {
        let answer = self.send_json(Method::POST, "/api/commands", &CommandLine { words })?;
        let (mut frames, mut head) = (answer.into_reader(), [0; 5]);
        loop {
            frames.read_exact(&mut head).context("the server broke off")?;
            let [kind, length @ ..] = head;
            let mut frame = frames.by_ref().take(u32::from_be_bytes(length).into());
            match kind {
                commands::OUTPUT => io::copy(&mut frame, &mut io::stdout())?,
                commands::MESSAGE => io::copy(&mut frame, &mut io::stderr())?,
                commands::EXIT => return Ok(frame.read_exact(&mut head[..1]).map(|()| head[0])?),
                _ => bail!("the server did not answer as this version of Levada does"),
            };
        }
    }

    pub fn publish(&self, package: &Package) -> Result<Version> {
        self.upload("/api/workflows", "application/octet-stream", package.to_bytes()?)
    }

    /// All are of one workflow.
    pub fn start(&self, starts: Vec<Start>) -> Result<Vec<RunId>> {
        let Some(first) = starts.first() else { return Ok(Vec::new()) };
        let path = format!("/api/workflows/{}/batches", escaped(&first.name));
        let AllStarted { runs } =
            self.post(&path, &Vec::from_iter(starts.into_iter().map(NewRun::from)))?;
        Ok(runs.into_iter().map(RunId).collect())
    }

    pub fn cancel(&self, run: RunId) -> Result<()> {
        self.send(Method::POST, &format!("/api/runs/{}/cancel", run.0), &[], b"").map(drop)
    }

    /// Returns how many files there were.
    pub fn results(&self, run: RunId, folder: &Path) -> Result<u64> {
        unpack(self.download(&format!("/api/runs/{}/results", run.0))?, folder)
    }

    /// Those of all pages.
    pub fn tasks(&self, mut choice: TaskChoice) -> Result<Vec<TaskView>> {
        let mut all = Vec::new();
        choice.limit = Some(crate::api::LARGEST_PAGE);
        loop {
            let query = serde_urlencoded::to_string(&choice)?;
            let TaskPage { tasks, next } = self.get(&format!("/api/tasks?{query}"))?;
            all.extend(tasks);
            let Some(next) = next else { return Ok(all) };
            choice.after = next;
        }
    }

    /// Writes a task's document to a new path.
    pub fn fetch(&self, task: i64, position: usize, is_directory: bool, to: &Path) -> Result<()> {
        let mut bytes = self.download(&format!("/api/tasks/{task}/documents/{position}"))?;
        match is_directory {
            true => unpack(bytes, to).map(drop),
            false => Ok(io::copy(&mut bytes, &mut fs_err::File::create_new(to)?).map(drop)?),
        }
    }

    pub fn assign(&self, task: i64, user: Option<&str>) -> Result<TaskView> {
        self.post(&format!("/api/tasks/{task}/assign"), &Assignment { user: user.map(Into::into) })
    }

    /// Each file comes with the name of its field.
    pub fn answer(
        &self,
        task: i64,
        fields: &Fields,
        files: &[(String, PathBuf)],
    ) -> Result<TaskView> {
        let path = format!("/api/tasks/{task}/answer");
        if files.is_empty() {
            return self.post(&path, fields);
        }
        let texts = Vec::from_iter(fields.iter().map(|(name, value)| (name, value_text(value))));
        let mut form = texts.iter().fold(Form::new(), |form, (name, text)| form.text(name, text));
        for (field, file) in files {
            let name = file.file_name().unwrap_or_default().to_string_lossy();
            let name = name.replace(|it: char| it.is_control() || "\"\\".contains(it), "_");
            form = form.part(field, Part::owned_reader(fs_err::File::open(file)?).file_name(&name));
        }
        self.upload(&path, &format!("multipart/form-data; boundary={}", form.boundary()), form)
    }

    pub fn signal(&self, name: &str, to: &Addressee, fields: &Fields) -> Result<SignalView> {
        let query = serde_urlencoded::to_string(to)?;
        self.post(&format!("/api/signals/{}?{query}", escaped(name)), fields)
    }
}

/// Makes only files and folders, and only within `folder`. Returns the number of files.
fn unpack(bytes: impl Read, folder: &Path) -> Result<u64> {
    fs_err::create_dir_all(folder)?;
    let (mut archive, mut files) = (tar::Archive::new(bytes), 0);
    archive.set_overwrite(false);
    for entry in archive.entries()? {
        let mut entry = entry?;
        let kind = entry.header().entry_type();
        let is_unpacked = (kind.is_file() || kind.is_dir()) && entry.unpack_in(folder)?;
        ensure!(is_unpacked, "the server sent {}, which is no file of it", entry.path()?.display());
        files += u64::from(kind.is_file());
    }
    Ok(files)
}
