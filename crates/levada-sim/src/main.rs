//! Runs many seeds of the simulation, or replays one.

use levada_sim::{Bug, simulate};
use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::process::ExitCode;

const USAGE: &str = "usage: levada-sim --seeds N | --seed S [--verbose] [--plant BUG]";
const MOST_SHOWN: usize = 20;

struct Options {
    seeds: RangeInclusive<u64>,
    verbose: bool,
    bug: Option<Bug>,
}

fn options(mut args: impl Iterator<Item = String>) -> Result<Options, String> {
    let (mut seeds, mut verbose, mut bug) = (None, false, None);
    while let Some(arg) = args.next() {
        match arg.as_str() {
            "--verbose" => verbose = true,
            "--seed" | "--seeds" => {
                let number = args.next().and_then(|text| text.parse().ok());
                let number = number.ok_or(format!("`{arg}` needs a whole number"))?;
                seeds = Some(if arg == "--seed" { number } else { 1 }..=number);
            }
            "--plant" => {
                let name = args.next().unwrap_or_default();
                let known = Bug::ALL.into_iter().find(|bug| bug.name() == name);
                let names = Bug::ALL.map(Bug::name).join(", ");
                bug = Some(known.ok_or(format!("no bug `{name}`; there are {names}"))?);
            }
            _ => return Err(format!("no option `{arg}`")),
        }
    }
    Ok(Options { seeds: seeds.ok_or("say which seeds to run")?, verbose, bug })
}

fn main() -> ExitCode {
    let Options { seeds, verbose, bug } = match options(std::env::args().skip(1)) {
        Ok(options) => options,
        Err(why) => {
            eprintln!("{why}\n{USAGE}");
            return ExitCode::from(2);
        }
    };
    let (mut passed, mut failed, mut counts) = (0, 0, BTreeMap::<_, u64>::new());
    for seed in seeds {
        match simulate(seed, bug, verbose) {
            Ok(trace) => {
                passed += 1;
                trace.counts.iter().for_each(|(kind, n)| *counts.entry(*kind).or_default() += n);
            }
            Err(violation) => {
                eprintln!("{violation}");
                failed += 1;
                if failed == MOST_SHOWN {
                    break;
                }
            }
        }
    }
    counts.iter().for_each(|(kind, count)| println!("{count:>12} {kind}"));
    println!("{passed} seeds passed, {failed} failed");
    ExitCode::from(u8::from(failed > 0))
}
