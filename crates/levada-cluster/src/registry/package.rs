//! A workflow with its code, as it is published.

use crate::Refused;
use crate::parcel::{self, Inputs, Parcel};
use anyhow::{Result, ensure};
use levada_engine::{Error, Home};
use levada_model::{Digest, Place};
use serde::{Deserialize, Serialize};
use std::path::Path;

const NAME_BYTES: usize = 100;

#[derive(Serialize, Deserialize)]
pub struct Package {
    pub(crate) name: String,
    pub(super) parcel: Parcel,
}

impl Package {
    /// By default it has the workflow's own name. `home` is only left out of it.
    pub fn of(file: &Path, name: Option<&str>, home: &Home) -> Result<Self> {
        ensure!(
            !levada_cwl::is_cwl(file),
            Refused("to publish a CWL process, make it a `cwl:` step of a workflow file".into())
        );
        let plan = super::compile(file, Path::new(""), &super::outline())?;
        let name = name.unwrap_or(&plan.name).to_owned();
        check_name(&name)?;
        let (identities, _) =
            levada_engine::identify(plan.clone(), home).map_err(|it| match it {
                Error::Invalid(error) => Refused(format!("{error:#}")).into(),
                Error::Fault(error) => error,
            })?;
        Ok(Self { name, parcel: parcel::gather(&plan, &identities, home, Inputs::Enclosed, None)? })
    }

    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        Ok(postcard::to_stdvec(self)?)
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let is_sound = |file: &parcel::File| {
            let is_whole = |bytes: &[u8]| Digest::of(bytes) == file.content.digest;
            file.path.is_absolute()
                && matches!(&file.content.place, Place::Inline(it) if is_whole(it))
        };
        let package = postcard::from_bytes::<Self>(bytes).ok();
        let package = package.filter(|it| it.parcel.files.iter().all(is_sound));
        let damaged = || Refused("that is not a package that `levada publish` made".into());
        let package = package.filter(|it| it.parcel.plan().is_ok()).ok_or_else(damaged)?;
        check_name(&package.name)?;
        Ok(package)
    }
}

/// It goes into addresses and commands, and before `@`.
fn check_name(name: &str) -> Result<()> {
    let is_fit = name.len() <= NAME_BYTES
        && name.starts_with(char::is_alphanumeric)
        && name.chars().all(|letter| letter.is_alphanumeric() || "-_.".contains(letter));
    ensure!(
        is_fit,
        Refused(format!(
            "{name:?} cannot name a published workflow; give --name up to {NAME_BYTES} letters, \
             digits, `-`, `_` and `.`, with a letter or digit first"
        ))
    );
    Ok(())
}
