//! `levada gc` and `levada verify`.

use crate::args::{Format, GcArgs, HomeArg};
use crate::{exit, output, text};
use anyhow::Result;
use levada_engine::{Collected, Damage, GcOptions};
use levada_model::record::RunId;
use levada_store::Condition;
use serde_json::json;

const DAMAGE_LISTED: usize = 30;

pub fn gc(args: &GcArgs, home: &HomeArg) -> Result<()> {
    let options = GcOptions {
        older_than: args.older_than,
        max_size: args.max_size,
        steps: args.step.clone(),
        runs: args.run.iter().copied().map(RunId).collect(),
        dry_run: args.dry_run,
    };
    let collected = levada_engine::gc(&home.locate()?, &options).map_err(exit::from_engine)?;
    let Collected { dropped, checkpoints_dropped, swept, live_run } = collected;
    let freed = swept.bytes_before - swept.bytes_after;
    if args.format.json {
        return output::print_json(&json!({
            "dry_run": args.dry_run, "dropped": dropped, "freed_bytes": freed, "store_bytes": swept.bytes_after,
            "files_removed": swept.files_removed, "packs_compacted": swept.packs_compacted, "live_run": live_run,
            "checkpoints_dropped": checkpoints_dropped,
        }));
    }
    let (frees, holds) =
        if args.dry_run { ("would free", "would hold") } else { ("freed", "holds") };
    let (dropped, left) = (
        text::count(dropped, "document") + &and_checkpoints(checkpoints_dropped),
        text::size(swept.bytes_after),
    );
    let mut report =
        format!("{frees} {} ({dropped}); the store {holds} {left}\n", text::size(freed));
    if let Some(RunId(run)) = live_run {
        report += &format!("run {run} is under way, and all that it may need stays\n");
    }
    if args.max_size.is_some_and(|size| swept.bytes_after > size) {
        report += "that is more than --max-size: the newest results, and what cannot be repeated, always stay\n";
    }
    output::tell(&report);
    Ok(())
}

fn and_checkpoints(count: u64) -> String {
    if count == 0 { String::new() } else { format!(" and {}", text::count(count, "checkpoint")) }
}

pub fn verify(format: &Format, home: &HomeArg) -> Result<u8> {
    let verified = levada_engine::verify(&home.locate()?).map_err(exit::from_engine)?;
    let damage = &verified.damage;
    let condition = |damage: &Damage| {
        if damage.condition == Condition::Missing { "missing" } else { "damaged" }
    };
    if format.json {
        let describe = |damage: &Damage| {
            let (step, key) = damage.owner.clone().unzip();
            json!({"step": step, "key": key, "problem": condition(damage), "log": damage.is_log, "checkpoint": damage.is_checkpoint})
        };
        let problems: Vec<_> = damage.iter().map(describe).collect();
        output::print_json(&json!({
            "ok": damage.is_empty(), "documents": verified.documents, "bytes": verified.bytes, "problems": problems,
            "checkpoints": verified.checkpoints,
        }))?;
    } else {
        let mut report = String::new();
        for damage in damage.iter().take(DAMAGE_LISTED) {
            let owner = damage.owner.as_ref().map(|(step, key)| text::keyed(step, key));
            let what = match damage {
                Damage { is_log: true, .. } => "the log of ",
                Damage { is_checkpoint: true, .. } => "the checkpoint of ",
                _ => "",
            };
            report += &format!(
                "{}: {what}{}\n",
                condition(damage),
                owner.as_deref().unwrap_or("an unused attempt")
            );
        }
        let checked = format!(
            "{} ({})",
            text::count(verified.documents, "document") + &and_checkpoints(verified.checkpoints),
            text::size(verified.bytes)
        );
        report += &match damage.len() as u64 {
            0 => format!("checked {checked}: all are intact\n"),
            bad => format!(
                "checked {checked}: {} missing or damaged; the next run rebuilds what it uses of them\n",
                text::number(bad)
            ),
        };
        output::tell(&report);
    }
    Ok(if damage.is_empty() { exit::DONE } else { exit::FAILED })
}
