//! `levada backup` and `levada restore`.

use crate::args::{BackupArgs, HomeArg, Served};
use crate::exit::{self, invalid};
use crate::{output, text};
use anyhow::{Result, ensure};
use levada_engine::{Copied, Home};

pub fn backup(args: &BackupArgs, home: &HomeArg) -> Result<()> {
    let home = locate(args, home)?;
    let copied = levada_engine::backup(&home, &args.dir).map_err(exit::from_engine)?;
    report(&format!("backed up {} to {}", home.location(), text::path(&args.dir)), &copied, args)
}

pub fn restore(args: &BackupArgs, home: &HomeArg) -> Result<()> {
    let home = locate(args, home)?;
    let copied = levada_engine::restore(&args.dir, &home).map_err(exit::from_engine)?;
    report(&format!("restored {} from {}", home.location(), text::path(&args.dir)), &copied, args)
}

/// The journal and the store that `levada serve` would use, unless the home has a journal itself.
fn locate(args: &BackupArgs, home: &HomeArg) -> Result<Home> {
    let settings = home.load_settings()?;
    let has_own = home.root().join("journal.db").exists();
    let served = Served {
        root: std::path::absolute(home.root())?,
        settings: settings.file,
        store: args.store.clone().or(settings.store),
        journal: args.journal.clone().or(settings.server.journal.filter(|_| !has_own)),
    };
    ensure!(
        served.journal.is_some() || !home.is_remote(),
        invalid(
            "this does not work through a server; give its --home on its own machine, or the \
             --journal and --store that `levada serve` has"
        )
    );
    ensure!(
        served.journal.is_none() || served.store.is_some(),
        invalid("with a PostgreSQL journal, also give the --store that its servers share")
    );
    served.home()
}

fn report(what: &str, copied: &Copied, args: &BackupArgs) -> Result<()> {
    if args.format.json {
        return output::print_json(&serde_json::to_value(copied)?);
    }
    let (files, size) = (text::count(copied.files, "file"), text::size(copied.bytes));
    output::tell(&format!("{}: {files}, {size}\n", text::line(what)));
    Ok(())
}
