//! The `levada` command.

mod access;
mod allocator;
mod args;
mod backup;
mod calibrate;
mod check;
mod cluster;
mod cwl;
mod exchange;
mod exit;
mod failure;
mod graph;
mod history;
mod init;
mod inspect;
mod names;
mod output;
mod planning;
mod predict;
mod prove;
mod risk;
mod run;
mod standing;
mod tasks;
mod upkeep;
mod workflow;

use args::{Cli, Command, HomeArg};
use clap::{CommandFactory, Parser};
use cluster::asking;
use levada_inspect::{keyword, text};
use std::process::ExitCode;

#[global_allocator]
static ALLOCATOR: allocator::BySize = allocator::BySize;

fn main() -> ExitCode {
    levada_sys::keep_freed_buffers();
    let cli = Cli::parse_from(args::with_plain_numbers(std::env::args_os()));
    dispatch(&cli).unwrap_or_else(|error| exit::report(&error, &cli.command)).into()
}

fn dispatch(Cli { command, home }: &Cli) -> anyhow::Result<u8> {
    let has_endpoints = matches!(
        command,
        Command::Tasks(_)
            | Command::Answer(_)
            | Command::Signal(_)
            | Command::Users(_)
            | Command::Tokens(_)
    );
    if command.is_about_the_home() && home.is_remote() && !(has_endpoints && home.url().is_some()) {
        return asking::forward(home);
    }
    anyhow::ensure!(
        command.is_about_the_home() || !HomeArg::is_served(),
        "a server does not do that"
    );
    match command {
        Command::Worker(args) => cluster::worker::worker(args, home)?,
        Command::Serve(args) => cluster::serve::serve(args, home)?,
        Command::Submit(args) => return cluster::submit::submit(args, home),
        Command::Publish(args) => cluster::registry::publish(args, home)?,
        Command::Workflows(args) => cluster::registry::workflows(args, home)?,
        Command::Start(args) => return cluster::registry::start(args, home),
        Command::Cancel { run } => asking::cancel(*run, home)?,
        Command::Move { run, to } => asking::move_run(*run, to, home)?,
        Command::Servers(format) => asking::servers(format, home)?,
        Command::Results { run, dir } => asking::results(*run, dir, home)?,
        Command::Run(args) => return run::run(args, home),
        Command::Cwl(args) => return cwl::cwl(args, home),
        Command::Plan(args) => return planning::plan(args, home),
        Command::Predict(args) => return predict::predict(args, home),
        Command::Check(args) => check::check(args, home)?,
        Command::Prove(args) => prove::prove(args, home)?,
        Command::Risk(args) => risk::risk(args, home)?,
        Command::Graph(args) => graph::graph(args, home)?,
        Command::Import(args) => return exchange::import(args, home),
        Command::Export(args) => exchange::export(args, home)?,
        Command::Init { dir } => init::init(dir)?,
        Command::Status { run, format } => inspect::status::status(run, format, home)?,
        Command::Runs(args) => inspect::status::runs(args, home)?,
        Command::Logs(args) => inspect::logs::logs(args, home)?,
        Command::Ls(args) => inspect::documents::ls(args, home)?,
        Command::Cat(target) => inspect::documents::cat(target, home)?,
        Command::Why(args) => inspect::why::why(args, home)?,
        Command::History(args) => history::history(args, home)?,
        Command::Set(args) => history::set::set(args, home)?,
        Command::Reproduce(args) => inspect::reproduce::reproduce(args, home)?,
        Command::Tasks(args) => tasks::tasks(args, home)?,
        Command::Answer(args) => tasks::answer(args, home)?,
        Command::Signal(args) => tasks::signal::signal(args, home)?,
        Command::Backup(args) => backup::backup(args, home)?,
        Command::Restore(args) => backup::restore(args, home)?,
        Command::Calibrate(args) => calibrate::calibrate(args, home)?,
        Command::Gc(args) => upkeep::gc(args, home)?,
        Command::Verify(format) => return upkeep::verify(format, home),
        Command::Users(args) => access::users(args, home)?,
        Command::Tokens(args) => access::tokens(args, home)?,
        Command::Completions { shell } => {
            // The generator panics if it cannot write.
            let mut script = Vec::new();
            clap_complete::generate(*shell, &mut Cli::command(), "levada", &mut script);
            output::print(&String::from_utf8(script)?)?;
        }
        Command::Schema => output::print_json(&levada_lang::json_schema())?,
    }
    Ok(exit::DONE)
}
