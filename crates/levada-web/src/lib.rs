//! The HTTP API and the web page.
//!
//! A request comes through `transport`, passes `guard`, and reaches a handler of `api` or `pages`,
//! which learns from `caller` who asks.

pub mod accounts;
mod api;
mod app;
mod caller;
pub mod client;
pub mod data;
mod error;
mod extract;
mod guard;
mod pages;
mod transport;

pub use app::App;
pub use caller::Caller;
pub use error::{Error, Result};
pub use extract::{Json, Path, Query};
pub use transport::{Address, DEFAULT_PORT, Place};

use levada_engine::Home;
use std::sync::Arc;

/// What the process that serves lends to the handlers.
pub struct Hooks {
    /// Makes the server look at the journal now.
    pub nudge: levada_cluster::Nudge,
    pub log: Box<dyn Fn(&str) + Send + Sync>,
}

/// Serves on threads of its own until the process ends.
pub fn start(home: Home, place: &Place, hooks: Hooks) -> anyhow::Result<Address> {
    let door = transport::Door::open(place, home.root())?;
    let address = door.address.clone();
    let app = App::new(home, address.clone(), hooks);
    let router = api::router()
        .merge(pages::assets())
        .fallback(async || Error::not_found("there is no such page; see /openapi.json"))
        .layer(axum::extract::DefaultBodyLimit::max(api::BODY_BYTES))
        .layer(axum::middleware::from_fn_with_state(Arc::new(door.names.clone()), guard::guard))
        .layer(axum::middleware::from_fn_with_state(app.clone(), app::observe));
    door.serve(router.with_state(app))?;
    Ok(address)
}
