//! Compiles `src/linux/preload/` into a shared library of its own, which this crate embeds.

use std::env::{var, var_os};
use std::error::Error;
use std::path::Path;
use std::process::Command;

const SOURCE: &str = "src/linux/preload";
/// The library spells out this system's constants and relies on glibc's start-up.
const TARGET: &str = "x86_64-unknown-linux-gnu";
const OPTIONS: &str = "--edition=2024 --crate-type=cdylib --crate-name=preload --cfg=preloaded \
    -Cpanic=abort -Copt-level=2 -Clto=fat -Cstrip=symbols";

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rustc-check-cfg=cfg(preloaded)");
    println!("cargo::rerun-if-changed={SOURCE}");
    let library = Path::new(&var("OUT_DIR")?).join("preload.so");
    if var("TARGET")? != TARGET {
        return Ok(std::fs::write(library, [])?);
    }
    let mut rustc = Command::new(var_os("RUSTC").unwrap_or("rustc".into()));
    rustc.args(OPTIONS.split_whitespace()).args(["--target", TARGET]);
    rustc.args(var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    let status = rustc.arg(format!("{SOURCE}/mod.rs")).arg("-o").arg(library).status()?;
    if status.success() { Ok(()) } else { Err(format!("cannot compile {SOURCE}").into()) }
}
