//! Processes that are still writing when their command ends. To kill them would cut an output short.

use super::programs::is_shell;
use super::{Command, META_FILE, Monitor, Stop};
use crate::by_hand::quote;
use crate::slot::Slot;
use levada_model::plan::Collected;
use levada_sys::Child;
use std::borrow::Cow;
use std::path::Path;
use std::time::{Duration, Instant};

/// Enough for one that was about to end. A server would never.
const GRACE: Duration = Duration::from_secs(2);
const BETWEEN_LOOKS: Duration = Duration::from_millis(5);

/// Around the quoted text. All that it starts inherits descriptor 7, a pipe that first carries its
/// status and ends with the last of them. This works in a container too.
const BEFORE_TEXT: &str = r#"{ { "${BASH:-/bin/sh}" ${BASH:+--norc} -euo pipefail -c -- "#;
const AFTER_TEXT: &str = r#" bash 7>&1 >&8 8>&- && echo 0 || echo $?; } | {
read -r status; [ "$status" = 0 ] || exit "$status"
read -r -t 10 status || [ $? -le 128 ] ||
  echo 'levada: the command has ended; since it has `>(...)`, all that it started is awaited' >&2
while read -r status; do :; done; }; } 8>&1"#;

/// Whether it may write through `>(...)`, which bash does not wait for.
pub(super) fn substitutes<'a>(
    text: &str,
    mut files: impl Iterator<Item = (&'a str, &'a [u8])>,
) -> bool {
    let in_script = |(name, bytes)| {
        let script = String::from_utf8_lossy(bytes);
        is_shell(name, &script) && script.contains(">(")
    };
    text.contains(">(") || files.any(in_script)
}

impl Command {
    /// What a shell is given to run.
    pub(super) fn shell_text(&self) -> Cow<'_, str> {
        if !self.substitutes {
            return Cow::Borrowed(&self.text);
        }
        let quoted = quote(self.text.as_bytes());
        format!("{BEFORE_TEXT}{}{AFTER_TEXT}", String::from_utf8_lossy(&quoted)).into()
    }

    pub(super) fn collects_files(&self) -> bool {
        self.out.iter().any(|part| part.what != Collected::Stdout)
    }

    /// Whether this file in the folder `root` is an output, or lies in one.
    pub(super) fn collects(&self, root: &Path, file: &Path) -> bool {
        let is_in = |output: &Path| output.canonicalize().is_ok_and(|it| file.starts_with(it));
        let is_part = |what: &Collected| match what {
            Collected::Stdout => false,
            Collected::Path(path) | Collected::Rows { path, .. } => is_in(&root.join(path)),
            Collected::Matches(pattern) => {
                let mut found = levada_inputs::find_all(root, pattern, &[]).into_iter().flatten();
                found.any(|found| is_in(&root.join(found.path)))
            }
        };
        is_in(&root.join(META_FILE)) || self.out.iter().any(|part| is_part(&part.what))
    }
}

impl Monitor<'_, '_> {
    /// Returns once nothing that the ended `leader` left has an output open. The rest is to be killed.
    pub fn await_writers(
        &mut self,
        leader: &Child,
        slot: &Slot,
        root: &Path,
        is_output: impl Fn(&Path) -> bool,
    ) -> Result<(), Stop> {
        let began = Instant::now();
        while let Some(writer) = leader.find_writer(&is_output) {
            if began.elapsed() > GRACE {
                let (program, file) = (writer.program, writer.file);
                let file = file.strip_prefix(root).unwrap_or(&file).display();
                return Err(Stop::invalid(format!(
                    "the command ended while `{program}` was still writing {file}; \
                     `wait` for what it starts in the background, or `kill` it"
                )));
            }
            self.linger(slot, BETWEEN_LOOKS)?;
        }
        Ok(())
    }
}
