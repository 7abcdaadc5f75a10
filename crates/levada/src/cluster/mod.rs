//! The commands for work on several machines.

pub mod asking;
mod contact;
pub mod registry;
pub mod serve;
pub mod submit;
mod web;
pub mod worker;

use crate::exit::invalid;
use anyhow::Result;
use levada_model::clock;
use levada_settings::{Profile, Settings};

pub fn profile(settings: &Settings, name: Option<&str>) -> Result<Option<Profile>> {
    name.map(|name| settings.profile(name)).transpose().map_err(|it| invalid(format!("{it:#}")))
}

/// With a profile, this machine is a login node or the like, which should not do the work.
pub fn own_cores(given: Option<u32>, has_profile: bool) -> u32 {
    let all = || std::thread::available_parallelism().map_or(1, |cores| cores.get() as u32);
    given.unwrap_or_else(|| if has_profile { 0 } else { all() })
}

/// For a process that runs for long and unattended.
fn log(line: &str) {
    let now = clock::text_with_millis(clock::now());
    crate::output::tell(&format!("{now} {}\n", crate::text::lines(line)));
}
