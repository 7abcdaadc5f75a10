//! A profile in the files that AWS's own tools keep.

use crate::access::Variables;
use anyhow::Result;
use std::collections::HashMap;
use std::io::ErrorKind;
use std::path::PathBuf;

pub type Profile = HashMap<String, String>;

/// The one that `AWS_PROFILE` names, or the default one; empty if there is none.
pub fn read(variable: Variables) -> Result<Profile> {
    let name = variable("AWS_PROFILE").unwrap_or_else(|| "default".into());
    let (in_config, mut profile) = (format!("profile {name}"), Profile::new());
    for (named_by, usual) in
        [("AWS_CONFIG_FILE", ".aws/config"), ("AWS_SHARED_CREDENTIALS_FILE", ".aws/credentials")]
    {
        let usual = variable("HOME").map(|home| PathBuf::from(home).join(usual));
        let Some(file) = variable(named_by).map(PathBuf::from).or(usual) else { continue };
        match fs_err::read_to_string(file) {
            Err(error)
                if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {}
            text => profile.extend(section(&text?, &[&name, &in_config])),
        }
    }
    Ok(profile)
}

fn section(text: &str, headings: &[&str]) -> Profile {
    let (mut is_inside, mut values) = (false, Profile::new());
    for line in text.lines().map(str::trim).filter(|line| !line.starts_with(['#', ';'])) {
        if let Some((heading, _)) = line.strip_prefix('[').and_then(|line| line.split_once(']')) {
            is_inside = headings.contains(&heading.trim());
        } else if let Some((name, value)) = line.split_once('=').filter(|_| is_inside) {
            values.insert(name.trim().to_ascii_lowercase(), value.trim().to_owned());
        }
    }
    values
}
