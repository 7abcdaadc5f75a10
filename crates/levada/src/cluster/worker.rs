//! `levada worker`.

use crate::args::{HomeArg, WorkerArgs};
use crate::output;
use crate::run::signals;
use anyhow::Result;
use levada_cluster::WorkerOptions;
use levada_engine::Options;

pub fn worker(args: &WorkerArgs, home: &HomeArg) -> Result<()> {
    let signals = signals::watch()?;
    let options = WorkerOptions {
        join: std::path::absolute(&args.join)?,
        home: home.given.clone(),
        cpus: super::own_cores(args.jobs, false),
        memory: args.memory,
        site: args.site.clone(),
        memory_tier: args.memory_tier.unwrap_or(Options::DEFAULT_MEMORY_TIER),
        disk: args.disk,
        time_limit: args.time_limit,
        idle_timeout: args.idle_timeout,
        patience: args.patience,
        job: args.job.clone(),
        limits: args.limits.clone(),
    };
    let traffic = levada_cluster::work(options, &signals.interrupted, Box::new(super::log))?;
    super::log("done");
    if args.format.json {
        output::print_json(&serde_json::json!({"bytes": *traffic}))
    } else {
        Ok(())
    }
}
