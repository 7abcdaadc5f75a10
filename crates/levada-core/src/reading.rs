//! Asking for the inputs' documents while queues have room, and taking them in.

use crate::routing::FrameId;
use crate::token::{Hole, Signal, Token};
use crate::{Core, Effect, Item};
use levada_model::record::Arrival;
use levada_model::{Document, InputId};
use std::sync::Arc;

#[derive(Clone, Copy, PartialEq)]
pub enum Reading {
    Idle,
    Asked,
    Over,
}

impl Core {
    pub(crate) fn take_input(&mut self, input: InputId, items: Vec<Item>, last: bool) {
        for item in items {
            let (stream, token) = match item {
                Item::Document(document) => (document.stream, self.arrive(document, None)),
                Item::Skip { stream, key, meta } => (stream, Hole::skip(key, meta).into()),
            };
            self.publish(FrameId::ROOT, stream, Signal::Token(token));
        }
        self.inputs[input.index()] = if last { Reading::Over } else { Reading::Idle };
        if last {
            for &stream in &self.wiring.clone().input_streams[input.index()] {
                self.publish(FrameId::ROOT, stream, Signal::Close);
            }
        }
    }

    /// Journals a document that no step made.
    pub(crate) fn arrive(&mut self, document: Document, alias_of: Option<&Document>) -> Token {
        let document = Arc::new(document);
        self.watch(&document);
        let recorded = match alias_of {
            Some(_) => Arc::new(Document {
                content: document.content.as_recorded(),
                ..(*document).clone()
            }),
            None => document.clone(),
        };
        let arrival = Arrival { document: recorded, alias_of: alias_of.map(Into::into) };
        self.ledger.effects.push(Effect::Arrival(arrival));
        Token::Document(document)
    }

    pub(crate) fn watch(&mut self, document: &Arc<Document>) {
        if self.scheduler.is_fleet() {
            self.losses.watch(document);
        }
    }

    pub(crate) fn ask_for_inputs(&mut self) {
        for input in self.plan.input_ids() {
            let fed = &self.wiring.fed_steps[input.index()];
            if self.inputs[input.index()] == Reading::Idle
                && !fed.iter().any(|&step| self.scheduler.is_saturated(step))
            {
                self.inputs[input.index()] = Reading::Asked;
                self.ledger.effects.push(Effect::Read(input));
            }
        }
    }
}
