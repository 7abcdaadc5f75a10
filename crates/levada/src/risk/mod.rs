//! `levada risk`.

pub mod in_run;
mod replay;
mod report;

use crate::args::{HomeArg, RiskArgs};
use crate::exit::{self, invalid};
use crate::{cluster, names, output, workflow};
use anyhow::{Result, ensure};
use levada_engine::Options;
use std::sync::Arc;

pub fn risk(args: &RiskArgs, home: &HomeArg) -> Result<()> {
    if let Some(log) = &args.replay {
        return replay::replay(log, args.threshold, args.format.json);
    }
    let remote = "a server does not assess risks; give --home a folder on this machine";
    ensure!(!home.is_remote(), invalid(remote));
    let plan = Arc::new(workflow::compile(&args.workflow)?);
    let options = Options {
        until: names::steps(&plan, &args.until)?,
        force: names::steps(&plan, &args.force)?,
        ..Options::local(cluster::own_cores(None, false))
    };
    let machine = Some(args.machine.clone().unwrap_or_default()).filter(|host| host != "any");
    let hazards = levada_engine::assess(&plan, &home.locate()?, &options, machine);
    let hazards = hazards.map_err(exit::from_engine)?;
    let report = report::Report::new(&plan, &hazards, args.threshold);
    match args.format.json {
        true => output::with_stdout(|stdout| report.write_json(stdout)),
        false => output::print(&report.describe()),
    }
}
