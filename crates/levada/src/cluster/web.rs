//! The web server of `levada serve`.

use super::log;
use crate::args::{Cli, Command, ExportArgs, GraphArgs, HomeArg, WebArgs};
use anyhow::Result;
use clap::Parser;
use levada_cluster::Nudge;
use levada_engine::Home;
use levada_journal::Right;
use levada_web::{Caller, Error, Hooks, Place, accounts};
use std::process::Command as Process;

/// What starts it, once the server holds its home. `process` makes a `levada` that uses that home.
pub fn starter<P>(args: &WebArgs, home: Home, process: P) -> impl Fn(Nudge) -> Result<()> + use<P>
where
    P: Fn() -> Process + Clone + Send + Sync + 'static,
{
    let place = Place {
        listen: args.web.clone(),
        url: args.web_url.clone(),
        certificate: args.web_certificate.clone().zip(args.web_key.clone()),
        is_plain: args.web_plain,
    };
    move |nudge| {
        if place.listen == "off" {
            return Ok(());
        }
        let process = process.clone();
        let command = Box::new(move |words: &[String], caller: &Caller| {
            allow(words, caller)?;
            let mut process = process();
            process.args(words).envs(caller.as_reviewer().map(|name| (HomeArg::REVIEWER, name)));
            Ok(process)
        });
        let hooks = Hooks { nudge, command, log: Box::new(log) };
        let address = levada_web::start(home.clone(), &place, hooks)?;
        if let Some(file) = &address.certificate {
            log(&format!("the web page's certificate is self-signed: {}", file.display()));
        }
        let journal = home.journal_to_write()?;
        let owner = accounts::owner(&journal).map_err(Error::into_anyhow)?;
        let link = accounts::link(&journal, &address.url, &owner).map_err(Error::into_anyhow)?;
        log(&format!("open the web page as {owner}, with a link that works once: {link}"));
        Ok(())
    }
}

/// What is not listed is refused, so that a new command is not open to all by oversight. None of
/// these reads or writes a path that its words name.
fn allow(words: &[String], caller: &Caller) -> levada_web::Result<()> {
    let line = ["levada"].into_iter().chain(words.iter().map(String::as_str));
    let parsed = Cli::try_parse_from(crate::args::with_plain_numbers(line.map(Into::into)));
    let parsed = parsed.map_err(|error| Error::invalid(error.to_string().trim_end()))?;
    match parsed.command {
        _ if words.iter().any(|word| word.contains('\0')) => {
            Err(Error::invalid("a word has a null"))
        }
        // These keep to a reviewer's runs by themselves.
        Command::Status { .. }
        | Command::Runs(_)
        | Command::Logs(_)
        | Command::Ls(_)
        | Command::Cat(_) => Ok(()),
        Command::Why(_)
        | Command::Export(ExportArgs { output: None, file: None, .. })
        | Command::Graph(GraphArgs { run: Some(_), output: None, .. }) => {
            caller.require(Right::Read)
        }
        Command::History(args) if args.watch => Err(Error::invalid("--watch needs a join file")),
        Command::History(args) if args.add.is_empty() && !args.forget => {
            caller.require(Right::Read)
        }
        Command::History(_) | Command::Set(_) | Command::Gc(_) | Command::Verify(_) => {
            caller.require(Right::Start)
        }
        _ => Err(Error::invalid("the API does not offer that command; it needs a join file")),
    }
}
