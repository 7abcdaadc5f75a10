//! Which documents an entry's parents stand for.

use levada_model::plan::{Action, Producer};
use levada_model::record::{DocumentId, Entry, Parents};
use levada_model::{Document, Key, Plan, StepId, StreamId};

/// What an `all` binding took from one stream.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Gather {
    pub stream: StreamId,
    /// `None` for each key's last.
    pub round: Option<u32>,
    /// In an inner workflow, the start of all keys of one firing.
    pub under: Key,
}

impl Gather {
    pub fn takes(&self, document: &Document) -> bool {
        self.round.is_none_or(|round| round == document.round)
            && (self.under.is_empty() || document.key.after(&self.under).is_some())
    }
}

/// The step whose activations make the stream's documents.
pub fn maker(plan: &Plan, stream: StreamId) -> Option<StepId> {
    match plan[stream].producer {
        Producer::Step { step, .. } if !matches!(plan[step].action, Action::Workflow { .. }) => {
            Some(step)
        }
        _ => None,
    }
}

/// The streams that a binding reads in a round, each with the round that it is read in.
pub fn sources(plan: &Plan, step: StepId, binding: usize, round: u32) -> Vec<Gather> {
    let binding = &plan[step].bindings[binding];
    let gather = |&stream: &StreamId| {
        let beside = match plan[stream].producer {
            Producer::Step { step: other, .. } => plan[other].in_loop == plan[step].in_loop,
            Producer::Input(_) | Producer::Caller { .. } => false,
        };
        let round = (beside && plan[step].in_loop.is_some()).then_some(round);
        Gather { stream, round, under: Key::default() }
    };
    match binding.feedback {
        Some(stream) if round > 1 => vec![Gather { round: Some(round - 1), ..gather(&stream) }],
        _ => binding.streams.iter().map(gather).collect(),
    }
}

/// The documents under a binding that the entry, or a call in its feed, names one by one.
pub fn listed(entry: &Entry, binding: usize) -> Vec<&DocumentId> {
    fn of(entry: &Entry, binding: usize) -> &[DocumentId] {
        match entry.parents.get(binding) {
            Some(Parents::One(id)) => std::slice::from_ref(id),
            Some(Parents::Several(ids)) => ids,
            Some(Parents::Missing | Parents::All(_)) | None => &[],
        }
    }
    match of(entry, binding) {
        [] => entry.feed.iter().flat_map(|call| of(call, binding)).collect(),
        own => own.iter().collect(),
    }
}
