//! The script with which a person can repeat one activation.

use crate::environment::Variables;
use std::fs::Permissions;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

/// Writes `run.sh`, which runs the lines of `command` in `work`. Secrets come from the caller.
pub fn write_script(
    folder: &Path,
    variables: &Variables,
    secrets: impl IntoIterator<Item = impl std::fmt::Display>,
    command: Vec<Vec<u8>>,
) -> io::Result<PathBuf> {
    let start = b"#!/bin/sh\ncd -- \"$(dirname -- \"$0\")/work\" || exit\nexec env -i";
    let mut lines = vec![start.to_vec()];
    for (name, value) in variables.iter() {
        lines.push([quote(name.as_bytes()), quote(value)].join(&b'='));
    }
    for name in secrets {
        lines.push(format!("{name}=\"${{{name}:?export this secret first}}\"").into());
    }
    lines.extend(command);
    let script = folder.join("run.sh");
    fs_err::write(&script, lines.join(&b" \\\n  "[..]))?;
    fs_err::set_permissions(&script, Permissions::from_mode(0o755))?;
    Ok(script)
}

/// One word of a shell script.
pub fn quote(text: &[u8]) -> Vec<u8> {
    if text.iter().all(|byte| byte.is_ascii_alphanumeric() || b"_-./:,".contains(byte))
        && !text.is_empty()
    {
        return text.to_owned();
    }
    let pieces: Vec<_> = text.split(|&byte| byte == b'\'').collect();
    [b"'", &pieces.join(&br"'\''"[..])[..], b"'"].concat()
}
