//! The script with which a person can repeat one activation.

use crate::environment::Variables;
use std::fs::Permissions;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

/// What repeats an activation from the folder `work`.
pub struct Script {
    /// Lines of shell, which exit if the activation fails.
    pub lines: Vec<u8>,
    /// Words of bash that then stand for the outputs' paths, from `work`.
    pub outputs: Vec<Vec<u8>>,
}

/// Writes a script that runs `lines` in the `work` beside it.
pub fn write_script(script: &Path, shell: &str, lines: &[u8]) -> io::Result<()> {
    let start = format!("#!{shell}\ncd -- \"$(dirname -- \"$0\")/work\" || exit\n");
    fs_err::write(script, [start.as_bytes(), lines].concat())?;
    fs_err::set_permissions(script, Permissions::from_mode(0o755))
}

/// A command that has just these variables, with no line end. Secrets come from the caller.
pub fn isolated(variables: &Variables, secrets: &[String], words: Vec<Vec<u8>>) -> Vec<u8> {
    let mut lines = vec![b"env -i".to_vec()];
    for (name, value) in variables.iter() {
        lines.push([quote(name.as_bytes()), quote(value)].join(&b'='));
    }
    for name in secrets {
        lines.push(format!("{name}=\"${{{name}:?export this secret first}}\"").into());
    }
    lines.extend(words);
    lines.join(&b" \\\n  "[..])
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
