//! What a run is asked to do, and what befalls it.

use crate::Bug;
use crate::workflow::Workflow;
use levada_core::{Machines, Setup};
use levada_model::packing::Room;
use levada_model::record::RunId;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// The coordinator dies, and all that was not synced vanishes.
    Crash,
    /// The worker is lost with its memory tier; its reports may still arrive.
    TierLost,
    Interrupted,
    /// Steps fail beyond their retries throughout.
    Outage,
}

#[derive(Clone, Copy, Default)]
pub struct Conditions {
    pub run: RunId,
    pub dry_run: bool,
    pub fail_fast: bool,
    /// It strikes after this many messages.
    pub fault: Option<(Fault, usize)>,
    /// No task ever comes back, which shows what the run starts with.
    pub frozen: bool,
    pub bug: Option<Bug>,
}

impl Conditions {
    pub fn setup(&self, workflow: &Workflow, machines: Machines) -> Setup {
        let Self { run, dry_run, fail_fast, bug, .. } = *self;
        let mut identities: Vec<_> = workflow.behaviours.iter().map(|b| b.identity()).collect();
        if bug == Some(Bug::BlindFingerprint) {
            let second_inputs = identities.iter_mut().filter_map(|it| it.bindings.get_mut(1));
            second_inputs.for_each(|sight| sight.content = false);
        }
        let usual = Setup::new(run, workflow.plan.clone(), identities, machines);
        // Workflows here are small, so most runs pack early, and all must agree with those that do not.
        let (loose, page_bytes) =
            [(0, 1), (1, 200), (2, 1), (8192, 1)][(run.0 as usize + workflow.plan.steps.len()) % 4];
        Setup { dry_run, fail_fast, room: Room { loose, page_bytes, ..Room::default() }, ..usual }
    }
}
