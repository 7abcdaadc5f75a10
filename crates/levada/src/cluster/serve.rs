//! `levada serve`.

use crate::args::{HomeArg, ServeArgs, Served};
use crate::exit::invalid;
use crate::run::signals;
use anyhow::Result;
use levada_cluster::{DEFAULT_LISTEN, ServerOptions};
use levada_engine::Options;

pub fn serve(args: &ServeArgs, home: &HomeArg) -> Result<()> {
    let (signals, settings) = (signals::watch()?, home.load_settings()?);
    let profile = super::profile(&settings, args.on.as_deref())?;
    let served = Served {
        root: std::path::absolute(home.root())?,
        settings: settings.file,
        store: args.store.clone().or(settings.store),
        journal: args.journal.clone().or(settings.server.journal),
    };
    if served.journal.is_some() && served.store.is_none() {
        return Err(invalid(
            "servers that share a journal must share a store too; give --store a folder that all \
             of them see, or an s3:// prefix",
        ));
    }
    let of_profile = profile.as_ref().map(|it| it.listen.clone().unwrap_or("0.0.0.0".into()));
    let listen = args.listen.clone().or(settings.server.listen).or(of_profile);
    let s3_store = served.store.clone().filter(|store| store.contains("://"));
    let variable = served.variable()?;
    let command = move || {
        // This very program, even if its file has been replaced since.
        let mut command = std::process::Command::new("/proc/self/exe");
        command.env(variable.0, &variable.1);
        command
    };
    let options = ServerOptions {
        listen: listen.unwrap_or(DEFAULT_LISTEN.into()),
        advertise: args.advertise.clone().or_else(|| profile.as_ref()?.advertise.clone()),
        name: args.name.clone(),
        site: args.site.clone().or(settings.server.site),
        jobs: super::own_cores(args.jobs, profile.is_some()),
        profile,
        s3_store,
        webhook: settings.server.webhook,
        memory_tier: args.memory_tier.unwrap_or(Options::DEFAULT_MEMORY_TIER),
        command: Box::new(command.clone()),
        log: Box::new(super::log),
        on_start: Box::new(super::web::starter(&args.web, served.home()?, command)),
    };
    let ended = levada_cluster::serve(served.home()?, options, signals.interrupted);
    ended.map_err(|error| invalid(format!("{error:#}")))
}
