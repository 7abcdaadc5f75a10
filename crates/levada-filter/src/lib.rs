//! Write Levada filters in Rust. A step names the program with `filter: ./program`.
//!
//! ```no_run
//! use levada_filter::{Filter, Output};
//!
//! fn main() -> std::process::ExitCode {
//!     Filter::new().param("times").serve(|call| {
//!         let times: usize = call.param("times")?;
//!         call.emit(Output::text(call.only()?.text()?.repeat(times)))
//!     })
//! }
//! ```
//!
//! A filter is given only what it declares, since that is what its results are taken to depend on.
//! An error or a panic fails that call alone, and what is printed goes to that call's log.

mod call;
mod channel;
mod input;
mod output;
mod prints;
pub mod protocol;
mod saving;
mod serve;

pub use call::Call;
pub use input::{Collection, Document};
pub use output::Output;
pub use serde_json::{self, Value, json};

use protocol::{NeededInput, Needs, Offer, Part, StepDescription};
use saving::Saving;
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::process::ExitCode;

pub type Error = Box<dyn std::error::Error + Send + Sync>;
pub type Result<T = (), E = Error> = std::result::Result<T, E>;

/// A filter that keeps state. One instance is fed the documents of one `by:` value in key order.
pub trait Stateful: Sized {
    /// Makes an instance. Its key is the `by:` value, and it has the inputs that all calls share.
    fn start(call: &Call) -> Result<Self>;

    fn call(&mut self, call: &Call) -> Result;

    /// What this emits is keyed by the `by:` value.
    fn finish(self, _call: &Call) -> Result {
        Ok(())
    }
}

/// Says what a filter takes, then serves it.
#[derive(Default)]
pub struct Filter {
    needs: Needs,
    /// What is asked of every input.
    sight: NeededInput,
}

impl Filter {
    /// Takes the bytes of all the step's inputs, and nothing else.
    pub fn new() -> Self {
        Self::default()
    }

    /// Takes the named inputs alone, and requires the step to have them.
    pub fn input(mut self, name: &str) -> Self {
        self.needs.inputs.push(NeededInput { name: name.into(), ..NeededInput::default() });
        self
    }

    pub fn param(mut self, name: &str) -> Self {
        self.needs.params.push(name.into());
        self
    }

    /// Takes the activation's key, and that of each document.
    pub fn keys(mut self) -> Self {
        (self.needs.key, self.sight.key) = (true, true);
        self
    }

    /// Takes the activation's meta, and that of each document.
    pub fn meta(mut self) -> Self {
        (self.needs.meta, self.sight.meta) = (true, true);
        self
    }

    /// Takes each document as a private file too, for [`Document::path`].
    pub fn paths(mut self) -> Self {
        self.sight.copy = true;
        self
    }

    /// Calls the function for each activation, until the run ends.
    pub fn serve(self, mut function: impl FnMut(&Call) -> Result) -> ExitCode {
        serve::serve(&|offer| self.describe(offer, false), &mut |_, call| function(call))
    }

    /// Takes no checkpoints, so after a crash an instance is fed from its first document again.
    pub fn serve_stateful<S: Stateful>(self) -> ExitCode {
        self.serve_instances::<S>(None)
    }

    /// Takes checkpoints of each instance, whose fields must be all of its state. After a crash,
    /// one is made from the last of those, in place of [`Stateful::start`].
    pub fn serve_checkpointed<S: Stateful + Serialize + DeserializeOwned>(self) -> ExitCode {
        self.serve_instances::<S>(Some(Saving::with_serde()))
    }

    fn serve_instances<S: Stateful>(self, saving: Option<Saving<S>>) -> ExitCode {
        const NOT_STARTED: &str = "the instance has not started";
        let (mut instance, saves) = (None, saving.is_some());
        let describe = |offer: &Offer| StepDescription { saves, ..self.describe(offer, true) };
        let saving = || saving.as_ref().ok_or("the filter takes no checkpoints");
        serve::serve(&describe, &mut |part, call| match part {
            Part::Start => S::start(call).map(|started| instance = Some(started)),
            Part::Call => instance.as_mut().ok_or(NOT_STARTED)?.call(call),
            Part::Finish => instance.take().ok_or(NOT_STARTED)?.finish(call),
            Part::Save => (saving()?.save)(instance.as_ref().ok_or(NOT_STARTED)?, call.state),
            Part::Restore => (saving()?.restore)(call.state).map(|it| instance = Some(it)),
        })
    }

    fn describe(&self, offer: &Offer, is_stateful: bool) -> StepDescription {
        let named = self.needs.inputs.iter().map(|input| &input.name);
        let offered = offer.inputs.iter().map(|input| &input.name);
        let names: Vec<_> = if named.len() > 0 { named.collect() } else { offered.collect() };
        let needs = |wanted: &dyn Fn(&str) -> bool| {
            let input =
                |name: &&String| NeededInput { name: (*name).clone(), ..self.sight.clone() };
            let inputs = names.iter().filter(|name| wanted(name)).map(input).collect();
            Needs { inputs, ..self.needs.clone() }
        };
        let shared = |name: &str| offer.inputs.iter().any(|i| i.shared && i.name == name);
        let ends = is_stateful.then(|| needs(&shared));
        let call = needs(&|_| true);
        StepDescription { start: ends.clone(), call, finish: ends, ..StepDescription::default() }
    }
}
