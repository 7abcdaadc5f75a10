//! The HTTP API and the web page.
//!
//! A request comes through `transport`, passes `guard`, and reaches a handler of `api` or `pages`,
//! which learns from `caller` who asks.

pub mod accounts;
mod api;
mod app;
mod caller;
pub mod client;
mod data;
mod error;
mod extract;
mod guard;
mod pages;
mod transport;

use app::App;
pub use caller::{Caller, no_such_run};
pub use error::{Error, Result};
use extract::{Json, Path, Query};
pub use transport::{Address, DEFAULT_PORT, Place};

use axum::http::StatusCode;
use levada_engine::Home;
use std::sync::Arc;

/// What the process that serves lends to the handlers.
pub struct Hooks {
    /// Makes the server look at the journal now.
    pub nudge: levada_cluster::Nudge,
    /// The process for the words of a reporting command, if the caller may give it.
    pub command: Box<CommandMaker>,
    pub log: Box<dyn Fn(&str) + Send + Sync>,
}

type CommandMaker = dyn Fn(&[String], &Caller) -> Result<std::process::Command> + Send + Sync;

/// Serves on threads of its own until the process ends.
pub fn start(home: Home, place: &Place, hooks: Hooks) -> anyhow::Result<Address> {
    let door = transport::Door::open(place, home.root())?;
    let address = door.address.clone();
    let app = App::new(home, address.clone(), hooks);
    let router = api::router()
        .merge(pages::assets())
        .fallback(async || Error::not_found("there is no such page; see /openapi.json"))
        .method_not_allowed_fallback(async || {
            Error::new(StatusCode::METHOD_NOT_ALLOWED, "it takes another method; see /openapi.json")
        })
        .layer(axum::middleware::from_fn_with_state(Arc::new(door.names.clone()), guard::guard))
        .layer(axum::middleware::from_fn_with_state(app.clone(), app::observe));
    door.serve(router.with_state(app))?;
    Ok(address)
}
