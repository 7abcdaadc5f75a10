//! Makes a command wait for its `>(...)`, which bash does not.

use super::Command;
use super::programs::is_shell;
use crate::by_hand::quote;
use crate::scripts::{Source, without_comments};
use std::borrow::Cow;

/// Around the quoted text. All that it starts inherits descriptor 7, a pipe that first carries its
/// status and ends with the last of them. This works in a container too.
const BEFORE_TEXT: &str = r#"{ { SHLVL=-1 "${BASH:-/bin/sh}" ${BASH:+--norc} -euo pipefail -c -- "#;
const AFTER_TEXT: &str = r#" bash 7>&1 >&8 8>&- && echo 0 || echo $?; } | {
read -r status; [ "$status" = 0 ] || exit "$status"
read -r -t 10 status || [ $? -le 128 ] ||
  echo 'levada: the command has ended; since it has `>(...)`, all that it started is awaited' >&2
while read -r status; do :; done; }; } 8>&1"#;

/// Whether a command's texts or shell scripts have one.
pub(super) fn substitutes(texts: &[&str], sources: &[Source]) -> bool {
    // Unlike awk's `$1>(2)`.
    let has_one = |code: &str| [" >(", "\t>(", "\n>(", "=>("].iter().any(|it| code.contains(it));
    texts.iter().any(|text| has_one(&without_comments(text)))
        || sources.iter().any(|it| is_shell(&it.name, &it.code) && has_one(&it.code))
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
}
