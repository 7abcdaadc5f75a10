//! Workers and servers on other machines.
//!
//! A `hub` is where workers join, in `levada run` and in a `server` alike. A `node` is a worker
//! process: it opens one session for each run that a hub posts. Both speak `wire` over a `link`.

pub mod client;
mod desk;
mod hub;
mod link;
mod node;
mod parcel;
mod registry;
mod relay;
mod run_fleet;
mod server;
mod wire;

pub use desk::Desk;
pub use link::{
    DEFAULT_LISTEN, Refused, addresses_of, bind, random_hex, tls_provider, write_private,
};
pub use node::{Traffic, WorkerOptions, work};
pub use registry::{Package, Start};
pub use relay::{Printed, relay};
pub use run_fleet::RunFleet;
pub use server::{Nudge, ServerOptions, serve};
