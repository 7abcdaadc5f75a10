//! `levada prove`, and the nets of `levada export pnml`.

mod drawing;
pub mod findings;
mod history;
mod pairing;
mod report;
mod subject;
mod translation;

pub use subject::Subject;

use crate::args::{HomeArg, ProveArgs};
use crate::exit::invalid;
use crate::output;
use anyhow::Result;
use levada_petri::{Mistake, Prover, Query};
use report::Report;

pub fn prove(args: &ProveArgs, home: &HomeArg) -> Result<()> {
    let mut subject = Subject::read(args.file.as_deref(), &args.param, home)?;
    args.rates.iter().try_for_each(|rates| subject.set_rates(rates))?;
    let (net, limit) = (subject.net(), args.max_states as usize);
    let refuse = |what: &str, mistake: Mistake| invalid(format!("{what}: {mistake}"));
    let parse = |text: &String| Query::parse(text, net).map_err(|it| refuse("the formula", it));
    let queries: Vec<_> = args.formulas.iter().map(parse).collect::<Result<_>>()?;
    let find = |name: &String| net.transition_named(name).map_err(|it| refuse("--parallel", it));
    let pair: Vec<_> = args.parallel.iter().map(find).collect::<Result<_>>()?;
    args.draw.iter().try_for_each(|file| drawing::draw(net, file))?;
    let warnings = subject.warnings();
    warnings.iter().for_each(|warning| output::warn(warning));

    let (flow, prover) = (subject.flow(), Prover::new(net, limit));
    let properties = flow.map_or_else(|| prover.properties(), |flow| flow.properties(limit));
    let answer =
        |query| flow.map_or_else(|| prover.answer(query), |flow| flow.answer(query, limit));
    let parallel = |[a, b]: [usize; 2]| {
        ([a, b], flow.map_or_else(|| prover.parallel(a, b), |flow| flow.parallel(a, b, limit)))
    };
    let report = Report {
        net,
        properties,
        answers: args.formulas.iter().map(String::as_str).zip(queries.iter().map(answer)).collect(),
        parallel: pair.try_into().ok().map(parallel),
    };
    match args.format.json {
        true => output::print_json(&report.to_json(&warnings)),
        false => output::print(&report.to_text()),
    }
}
