//! `levada export`.

use super::destination;
use crate::args::{ExportArgs, ExportFormat, HomeArg};
use crate::exit::invalid;
use crate::inspect::{View, journal_of};
use crate::{output, prove, text};
use anyhow::{Result, ensure};
use flate2::write::GzEncoder;
use levada_exchange::export::ro_crate::{self, Package, Sources};
use levada_exchange::export::{Subject, Unfit, timeline, wfformat};
use levada_model::record::RunStatus;
use std::io::{BufWriter, Write};
use std::path::Path;

pub fn export(args: &ExportArgs, home: &HomeArg) -> Result<()> {
    let remote =
        "a server exports only `wfformat`, `trace` and `pnml`, to standard output; leave out -o";
    ensure!(!home.is_remote(), invalid(remote));
    ensure!(
        !args.no_data || args.format == ExportFormat::RoCrate,
        invalid("--no-data is for `ro-crate`")
    );
    let is_pnml = args.format == ExportFormat::Pnml;
    ensure!(
        args.file.is_none() || is_pnml,
        invalid("only `pnml` takes a file; name a run with --run")
    );
    let has_no_journal = || anyhow::Ok(journal_of(&home.locate()?)?.is_none());
    if is_pnml && (args.file.is_some() || (args.run.id.is_none() && has_no_journal()?)) {
        let notes = write_net(args, &prove::Subject::read(args.file.as_deref(), &[], home)?)?;
        notes.iter().for_each(|note| output::warn(note));
        return Ok(());
    }
    let view = View::open(home, &args.run)?;
    let notes = write(args, &view).map_err(|error| match error.downcast::<Unfit>() {
        Ok(unfit) => invalid(unfit.to_string()),
        Err(other) => other,
    })?;
    let run = view.run.id.0;
    if view.summary.progress.status == RunStatus::Running {
        output::warn(&format!("run {run} has not ended; this is what it has done so far"));
    }
    notes.iter().for_each(|note| output::warn(note));
    if let Some(path) = &args.output {
        output::tell(&format!("run {run} is written to {}\n", text::path(path)));
    }
    Ok(())
}

/// Returns what the user should know of the export.
fn write(args: &ExportArgs, view: &View) -> Result<Vec<String>> {
    let subject = Subject { journal: &view.journal, run: &view.run, summary: &view.summary };
    match (args.format, &args.output) {
        (ExportFormat::Trace, _) => stream(args, |out| timeline::write(subject, out)),
        (ExportFormat::Pnml, _) => {
            let imported = "this run was imported; name its trace, as in `levada export pnml FILE`";
            ensure!(view.summary.import.is_none(), invalid(imported));
            let (plan, file) = (&view.run.plan, &view.summary.file);
            write_net(args, &prove::Subject::of_plan(plan, Some(&view.journal), file)?)
        }
        (ExportFormat::Wfformat, _) => {
            stream(args, |out| wfformat::write(subject, out).map(|()| Vec::new()))
        }
        (ExportFormat::RoCrate, None) => Err(invalid("a crate needs -o with a folder or a .zip")),
        (ExportFormat::RoCrate, Some(path)) => {
            let (workflow, store) =
                (view.home.root().with_file_name(&view.summary.file), view.home.store());
            let sources = Sources { workflow: &workflow, store: (!args.no_data).then_some(&store) };
            let fill = |package| ro_crate::write(subject, &sources, package);
            match ends_in(path, "zip") {
                true => destination::file(path, args.force, |file| fill(Package::zip(file))),
                false => destination::folder(path, |folder| fill(Package::Folder(folder.into()))),
            }
        }
    }
}

fn write_net(args: &ExportArgs, subject: &prove::Subject) -> Result<Vec<String>> {
    stream(args, |out| Ok(out.write_all(levada_petri::pnml::write(subject.net()).as_bytes())?))?;
    Ok(subject.warnings())
}

fn stream<T: Default>(
    args: &ExportArgs,
    fill: impl FnOnce(&mut dyn Write) -> Result<T>,
) -> Result<T> {
    let Some(path) = &args.output else {
        let mut result = T::default();
        output::with_stdout(|stdout| fill(stdout).map(|filled| result = filled))?;
        return Ok(result);
    };
    let buffered = |out: &mut dyn Write| {
        let mut out = BufWriter::with_capacity(64 << 10, out);
        let result = fill(&mut out)?;
        out.flush()?;
        anyhow::Ok(result)
    };
    destination::file(path, args.force, |mut file| {
        if !ends_in(path, "gz") {
            return buffered(&mut file);
        }
        let mut packed = GzEncoder::new(file, flate2::Compression::default());
        let result = buffered(&mut packed)?;
        packed.finish()?;
        Ok(result)
    })
}

fn ends_in(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|own| own.eq_ignore_ascii_case(extension))
}
