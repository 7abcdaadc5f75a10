//! `levada cwl`: the interface that all CWL runners share.

mod outdir;

use crate::args::{CwlArgs, HomeArg};
use crate::failure::Pointer;
use crate::run::progress::Display;
use crate::run::{signals, summary};
use crate::{cluster, exit, output, text, workflow};
use anyhow::{Context, Result};
use levada_cwl::{Compiled, Job};
use levada_engine::{Home, Options};
use levada_model::record::RunStatus;
use levada_worker::provisions::Unavailable;
use std::fs::File;
use std::path::Path;

pub fn cwl(args: &CwlArgs, home: &HomeArg) -> Result<u8> {
    if args.version {
        return output::print(&format!("levada {}\n", env!("CARGO_PKG_VERSION")))
            .map(|()| exit::DONE);
    }
    let (file, rest) =
        args.words.split_first().ok_or_else(|| exit::invalid("name a CWL document"))?;
    let (job, flags) = match rest {
        [job, flags @ ..] if job == "-" || !job.starts_with('-') => {
            (Some(workflow::job_path(job)), flags)
        }
        flags => (None, flags),
    };
    if flags.first().is_some_and(|flag| flag == "--help") {
        let inputs = workflow::compile_cwl(Path::new(file), &Default::default())?.inputs;
        if inputs.iter().all(|(name, _)| name != "help") {
            return output::print(&usage(file, &inputs)).map(|()| exit::DONE);
        }
    }
    let options = levada_cwl::Options {
        job: (!args.validate || !rest.is_empty()).then(|| Job { file: job, flags: flags.to_vec() }),
        allows_containers: !args.no_container,
        script_seconds: args.eval_timeout.into(),
        writes_results: false,
    };
    let compiled = workflow::compile_cwl(Path::new(file), &options)?;
    if args.validate {
        return output::print(&format!("{file} is valid CWL\n")).map(|()| exit::DONE);
    }
    let (own_home, _claim) = choose_home(home, args.quiet)?;
    run(args, compiled, &own_home, &Pointer::new(home, None))
}

fn usage(file: &str, inputs: &[(String, String)]) -> String {
    let columns = inputs.iter().map(|(name, _)| name.chars().count()).max().unwrap_or(0);
    let mut usage =
        format!("Usage: levada cwl [OPTIONS] {file} [JOB] [--INPUT VALUE]...\n\nInputs:\n");
    for (name, about) in inputs {
        usage += &format!("  --{}\n", text::line(&format!("{name:columns$}  {about}")));
    }
    usage
}

fn run(
    args: &CwlArgs,
    Compiled { plan, object, job_files, .. }: Compiled,
    home: &Home,
    pointer: &Pointer,
) -> Result<u8> {
    let signals = signals::watch()?;
    let options = Options {
        jobs: cluster::own_cores(args.jobs, false),
        until: Vec::new(),
        force: plan.step_ids().filter(|_| args.force).collect(),
        dry_run: false,
        fail_fast: false,
        skip_risky: None,
        memory_tier: Options::DEFAULT_MEMORY_TIER,
        fleet: None,
        stays: false,
        arrived: None,
        tenure: None,
        hand_over: signals.hung_up,
    };
    let mut display = Display::new(&plan, pointer, args.quiet);
    let outcome =
        levada_engine::run(plan.clone(), home, &options, &mut display, &signals.interrupted);
    display.erase();
    let outcome = outcome.map_err(|error| match error {
        levada_engine::Error::Invalid(error) if error.is::<Unavailable>() => {
            exit::Unsupported(format!("{error:#}")).into()
        }
        error => exit::from_run(error, &signals.interrupted),
    })?;
    output::tell(&summary::describe(&plan, &outcome, pointer, args.quiet));
    if outcome.progress.status != RunStatus::Done {
        return Ok(exit::of_run(outcome.progress.status));
    }
    let _turn = home.upkeep_turn()?;
    let found = || {
        let (journal, id) = (home.journal()?, outcome.run.unwrap_or_default());
        let Some((journal, stream)) = journal.zip(object) else { return anyhow::Ok(None) };
        let Some(run) = journal.run(id)? else { return Ok(None) };
        Ok(journal.documents(&run, stream)?.pop())
    };
    let document = found()?.context("the journal does not have the output object")?;
    let needed = outdir::Needed::by(&plan, job_files.into_iter().chain([home.root().into()]));
    let object = outdir::deliver(&document.content, &needed, &home.store(), &args.outdir)?;
    output::print(&(levada_cwl::as_indented_json(&object) + "\n"))?;
    Ok(exit::DONE)
}

/// Keeps other `levada cwl` out of a home, or removes a temporary one.
enum Claim {
    Held { _lock: File },
    Temporary { _folder: tempfile::TempDir },
}

/// Callers of a CWL runner expect that several can run in one folder, and in a read-only one.
fn choose_home(home: &HomeArg, quiet: bool) -> Result<(Home, Claim)> {
    let usual = home.locate()?;
    let lock = || {
        if !usual.root().exists() {
            let is_read_only = |it: std::fs::Metadata| it.permissions().readonly();
            let is_protected =
                home.given.is_none() && std::fs::metadata(".").is_ok_and(is_read_only);
            anyhow::ensure!(!is_protected, "this folder is read-only");
            usual.create()?;
        }
        anyhow::Ok(File::options().create(true).append(true).open(usual.root().join("cwl.lock"))?)
    };
    let obstacle = match lock() {
        Ok(lock) if lock.try_lock().is_ok() && !usual.is_held() => {
            return Ok((usual, Claim::Held { _lock: lock }));
        }
        Ok(_) => "is in use",
        Err(error) if home.given.is_some() => return Err(error.context("cannot use the home")),
        Err(_) => "cannot be written",
    };
    if !quiet {
        let root = text::path(usual.root());
        output::warn(&format!(
            "{root} {obstacle}, so this run reuses and keeps nothing; --home names another"
        ));
    }
    let folder = tempfile::Builder::new().prefix("levada-").tempdir()?;
    Ok((Home::at(folder.path(), &Default::default())?, Claim::Temporary { _folder: folder }))
}
