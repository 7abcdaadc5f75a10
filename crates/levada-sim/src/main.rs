//! Runs many seeds of the simulation, replays one, or says how far one coordinator scales.

use levada_sim::scale::{self, Costs};
use levada_sim::{Bug, simulate};
use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::process::ExitCode;
use std::time::{Duration, Instant};

const USAGE: &str = "\
usage: levada-sim --seeds N | --seed S [--verbose] [--plant BUG]
       levada-sim scale [--message US] [--activation US] [--latency US] [--commit US] [--record US]";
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

fn costs(mut args: impl Iterator<Item = String>) -> Result<Costs, String> {
    let mut costs = Costs::default();
    while let Some(arg) = args.next() {
        let cost = match arg.as_str() {
            "--message" => &mut costs.message,
            "--activation" => &mut costs.activation,
            "--latency" => &mut costs.latency,
            "--commit" => &mut costs.commit,
            "--record" => &mut costs.record,
            _ => return Err(format!("no option `{arg}`")),
        };
        let micros = args.next().and_then(|text| text.parse::<f64>().ok());
        let micros = micros.filter(|micros| (0.0..=1e7).contains(micros));
        let micros = micros.ok_or(format!("`{arg}` needs 0 to 10000000 microseconds"))?;
        *cost = Duration::from_secs_f64(micros / 1e6);
    }
    Ok(costs)
}

fn main() -> ExitCode {
    let mut args = std::env::args().skip(1).peekable();
    let outcome = match args.next_if_eq("scale") {
        Some(_) => costs(args).map(|costs| {
            scale::table(costs).for_each(|line| println!("{line}"));
            ExitCode::SUCCESS
        }),
        None => options(args).map(run_seeds),
    };
    outcome.unwrap_or_else(|why| {
        eprintln!("{why}\n{USAGE}");
        ExitCode::from(2)
    })
}

fn run_seeds(Options { seeds, verbose, bug }: Options) -> ExitCode {
    let (mut passed, mut failed, mut counts) = (0, 0, BTreeMap::<_, u64>::new());
    let mut slowest = (Duration::ZERO, 0);
    for seed in seeds {
        let started = Instant::now();
        let outcome = simulate(seed, bug, verbose);
        slowest = slowest.max((started.elapsed(), seed));
        match outcome {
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
    println!("the slowest was seed {}, with {:.1?}", slowest.1, slowest.0);
    println!("{passed} seeds passed, {failed} failed");
    ExitCode::from(u8::from(failed > 0))
}
