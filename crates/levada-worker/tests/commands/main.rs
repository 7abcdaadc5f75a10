//! `run:` steps through the worker's public interface.

#![allow(clippy::unwrap_used)]

mod identity;
mod inputs;
mod like_bash;
mod outputs;
mod processes;
mod project;
mod random_scripts;
