//! Answers the worker's requests until there are no more.

use crate::channel::Channel;
use crate::input::Documents;
use crate::output::Answer;
use crate::protocol::{
    Calls, Description, Frame, Load, Offer, Part, Reply, Request, StepDescription, VERSION,
};
use crate::{Call, Error, Result, prints};
use std::cell::RefCell;
use std::io::ErrorKind;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::ExitCode;
use std::rc::Rc;
use std::time::{Duration, Instant};

type Describer<'a> = &'a dyn Fn(&Offer) -> StepDescription;
type Handler<'a> = &'a mut dyn FnMut(Part, &Call) -> Result;

pub fn serve(describe: Describer, handle: Handler) -> ExitCode {
    match Channel::open().map_err(Error::from).and_then(|channel| run(channel, describe, handle)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{error}");
            ExitCode::FAILURE
        }
    }
}

fn run(channel: Channel, describe: Describer, handle: Handler) -> Result {
    let mut server = Server { channel, answer: RefCell::default(), handle, is_stateful: false };
    let mut loaded = None;
    loop {
        let Frame { head, table, payload } = match server.channel.receive() {
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => return Ok(()),
            frame => frame?,
        };
        match head {
            Request::Describe(request) => {
                let steps = request.steps.iter().map(describe).collect();
                let description =
                    Description { version: VERSION, originals: true, steps, ..Default::default() };
                server.channel.send(&Frame::new(Reply::Description(description)))?;
            }
            Request::Load(load) => {
                if !load.by_hand {
                    prints::install();
                }
                server.answer.get_mut().outbox = load.outbox.clone().into();
                loaded = Some(load);
            }
            Request::Call(calls) => {
                let load = loaded.as_ref().ok_or("a call came before its step was loaded")?;
                server.answer(load, calls, &table, payload.into())?;
            }
            Request::Members { .. } => return Err("members came that were not asked for".into()),
        }
    }
}

struct Server<'a> {
    channel: Channel,
    answer: RefCell<Answer>,
    handle: Handler<'a>,
    is_stateful: bool,
}

impl Server<'_> {
    fn answer(
        &mut self,
        load: &Load,
        mut calls: Calls,
        sizes: &[u64],
        bytes: Rc<Vec<u8>>,
    ) -> Result {
        let step = load.steps.iter().find(|step| step.step == calls.step);
        let params = &step.ok_or("a call names a step that was not loaded")?.params;
        self.is_stateful |= matches!(calls.part, Part::Start | Part::Restore);
        let mut start = 0;
        let columns = calls.inputs.drain(..).zip(sizes.chunks(calls.count.max(1)));
        let columns: Vec<_> = columns
            .map(|(head, sizes)| Documents::new(head, sizes, bytes.clone(), &mut start))
            .collect();
        let (channel, answer, state) = (&self.channel, &self.answer, load.state.as_ref());
        if !load.by_hand {
            prints::begin_request(calls.count);
        }
        let began = Instant::now();
        let mut previous = began;
        for at in 0..calls.count {
            let call =
                Call { channel, answer, request: &calls, columns: &columns, params, state, at };
            let error = attempt(|| (self.handle)(calls.part, &call));
            prints::end_call(at);
            if let (true, Some(message)) = (load.by_hand, &error) {
                return Err(message.as_str().into());
            }
            let (now, has_failed) = (Instant::now(), error.is_some());
            answer.borrow_mut().end_call(now - previous, error);
            previous = now;
            if (has_failed && self.is_stateful) || now - began > Duration::from_nanos(calls.budget)
            {
                break;
            }
            answer.borrow_mut().send_if_full(channel)?;
        }
        Ok(answer.borrow_mut().send(channel, true)?)
    }
}

/// Why the call failed, if it did.
fn attempt(call: impl FnOnce() -> Result) -> Option<String> {
    match catch_unwind(AssertUnwindSafe(call)) {
        Ok(result) => result.err().map(|error| {
            let first: &dyn std::error::Error = &*error;
            let causes = std::iter::successors(Some(first), |error| error.source());
            causes.map(ToString::to_string).collect::<Vec<_>>().join(": ")
        }),
        Err(panic) => {
            let owned = panic.downcast_ref::<String>().map(String::as_str);
            let text = owned.or(panic.downcast_ref::<&str>().copied());
            Some(format!("panicked: {}", text.unwrap_or("with no message")))
        }
    }
}
