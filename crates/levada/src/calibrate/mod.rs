//! `levada calibrate`.

mod probes;

use crate::args::{CalibrateArgs, HomeArg};
use crate::exit::invalid;
use crate::output::{self, Paint};
use crate::{cluster, text};
use anyhow::{Context, Result, ensure};
use levada_engine::Home;
use levada_forecast::calibration::{Calibration, Curve};
use probes::Probes;
use std::path::PathBuf;

const USUAL_BYTES: u64 = 64 << 20;

pub fn calibrate(args: &CalibrateArgs, home: &HomeArg) -> Result<()> {
    let remote = "a server does not calibrate; run this on its machine, or give --home a folder";
    ensure!(!home.is_remote(), invalid(remote));
    let home = home.locate()?;
    let all = match args.list {
        true => recorded(&home)?,
        false => vec![measure(&home, args.size, args.store_machines)?],
    };
    if args.format.json {
        let json =
            if args.list { serde_json::to_value(all) } else { serde_json::to_value(&all[0]) };
        return output::print_json(&json?);
    }
    if all.is_empty() {
        output::tell(&format!("{} has no calibrations\n", text::path(home.root())));
    }
    output::print(&Vec::from_iter(all.iter().map(describe)).join("\n"))
}

/// Newest first.
pub fn recorded(home: &Home) -> Result<Vec<Calibration>> {
    home.journal()?.map_or(Ok(Vec::new()), |journal| journal.calibrations())
}

/// That of this machine and the home's store, or else assumed figures.
pub fn current(home: &Home) -> Result<Calibration> {
    let (machine, store) = (levada_sys::host_name(), store_name(home));
    let is_it = |it: &Calibration| it.machine == machine && it.store == store;
    Ok(recorded(home)?.into_iter().find(is_it).unwrap_or_else(assumed))
}

pub fn measure_and_keep(home: &Home) -> Result<Calibration> {
    measure(home, None, 1)
}

/// Half of the memory is left to the steps themselves.
fn assumed() -> Calibration {
    Calibration::assumed(cluster::own_cores(None, false), levada_sys::total_memory() / 2)
}

fn folder(home: &Home) -> PathBuf {
    home.store_folder().unwrap_or_else(|| home.root().to_owned())
}

/// It stays the same when the project is moved.
fn store_name(home: &Home) -> String {
    home.backing().map_or_else(|| home.name_of(&folder(home)), |it| it.address().to_owned())
}

fn measure(home: &Home, bytes: Option<u64>, store_machines: u32) -> Result<Calibration> {
    ensure!(bytes.is_none_or(|it| it >= 1 << 20), invalid("--size must be at least 1MiB"));
    let (journal, folder) = (crate::exchange::journal_to_write(home)?, folder(home));
    fs_err::create_dir_all(&folder)?;
    let room = levada_sys::free_space(&folder)? / 2;
    let lack = format!("--size is more than half of the free space in {}", text::path(&folder));
    ensure!(bytes.is_none_or(|it| it <= room), invalid(lack));
    let (bytes, cores) = (bytes.unwrap_or(USUAL_BYTES.min(room)), assumed().cores);
    let probes = Probes { folder: &folder, bucket: home.backing(), bytes, cores };
    let measured = probes.measure(levada_sys::host_name(), store_name(home))?;
    let it = Calibration { store_machines: store_machines.into(), ..measured };
    let kept = journal.set_calibration(&it.machine, &it.store, it.measured, &it);
    kept.context("cannot write the journal").map(|()| it)
}

fn describe(it: &Calibration) -> String {
    let counted = |rate: f64| format!("{}/s", text::number(rate.round() as u64));
    let bytes = |rate: f64| format!("{}/s", text::size(rate as u64));
    let row = |name: &str, curve: &Curve, show: &dyn Fn(f64) -> String| {
        let rates = curve.points().iter().map(|&(_, rate)| show(rate));
        Vec::from_iter([name.to_owned()].into_iter().chain(rates))
    };
    let rows = vec![
        row("CPU rounds", &it.cpu, &counted),
        row("process starts", &it.launch, &counted),
        row("cold reads", &it.cold_read, &bytes),
        row("cached reads", &it.cached_read, &bytes),
        row("flushed writes", &it.write, &bytes),
        row("cached writes", &it.cached_write, &bytes),
        row("metadata calls", &it.metadata, &counted),
    ];
    let heading =
        |&(clients, _): &(u32, f64)| format!(">{}", text::count(clients.into(), "client"));
    let counts = Vec::from_iter(it.cpu.points().iter().map(heading));
    let headings = Vec::from_iter(["in all"].into_iter().chain(counts.iter().map(String::as_str)));
    format!(
        "{} ({}, {} of page cache) with the store {}, measured {}\n{}",
        text::line(&it.machine),
        text::count(it.cores.into(), "core"),
        text::size(it.cache_bytes),
        text::line(&it.store),
        text::time(it.measured),
        output::table(&headings, rows, Paint::stdout()),
    )
}
