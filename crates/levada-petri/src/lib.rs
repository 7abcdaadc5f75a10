//! Stochastic Petri nets, and the logic DS3 over them.
//!
//! ```
//! use levada_petri::{Net, Prover, Query, Transition, Value};
//!
//! let mut net = Net::new("race");
//! let [run, done, failed] =
//!     [("run", 1), ("done", 0), ("failed", 0)].map(|(name, tokens)| net.add_place(name, tokens));
//! net.add_transition(Transition::timed("ok", 3.0, [(run, 1)], [(done, 1)]));
//! net.add_transition(Transition::timed("fail", 1.0, [(run, 1)], [(failed, 1)]));
//!
//! let prover = Prover::new(&net, Prover::DEFAULT_LIMIT);
//! assert_eq!(prover.properties().markings, Some(3));
//! assert_eq!(prover.answer(&Query::parse("P(F done)", &net)?).value, Value::Number(0.75));
//! # Ok::<(), levada_petri::Mistake>(())
//! ```
//!
//! [`pnml`] reads and writes nets, [`flow`] makes one of a workflow, and [`dag`] has the failure
//! probabilities of task graphs that are far too large for a net.

mod checker;
mod components;
mod cover;
pub mod dag;
pub mod flow;
mod formula;
mod mistake;
mod net;
mod packing;
pub mod pnml;
mod properties;
mod prover;
mod rates;
mod simulation;
mod solve;
mod space;

pub use formula::Query;
pub use mistake::Mistake;
pub use net::{Arcs, Net, Place, Sequence, Transition};
pub use properties::{Bound, Properties, Verdict};
pub use prover::{Answer, Method, Prover, Value};
