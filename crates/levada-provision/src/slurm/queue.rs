//! What `squeue` says of a job.

use crate::cluster::{End, Listed, Phase, Tag};

pub const QUESTION: [&str; 5] = [
    "--me",
    "--all",
    "--states=all",
    "--noheader",
    "--Format=JobID:|,State:|,NodeList:|,exit_code:|,TimeLimit:|,Reason:|,Comment:",
];

/// Parts of the reasons that no amount of waiting cures.
const HOPELESS: [&str; 11] = [
    "BadConstraints",
    "DependencyNeverSatisfied",
    "InvalidQOS",
    "PartitionConfig",
    "PartitionNodeLimit",
    "PartitionTimeLimit",
    "PerJob",
    "PerNode",
    "QOSMin",
    "QOSNotAllowed",
    "requeued held",
];

pub fn read(line: &str) -> Option<Listed> {
    let fields: [&str; 7] = Vec::from_iter(line.splitn(7, '|').map(str::trim)).try_into().ok()?;
    let [id, state, node, status, limit, reason, comment] = fields;
    // A job that fails where it cannot write its log adds its last words to the tag.
    let (tag, last_words) = comment.split_once(' ').unwrap_or((comment, ""));
    let tag = Tag::parse(tag);
    let ended = |end| Phase::Ended(End { last_words: last_words.replace('\t', "\n"), ..end });
    let phase = match (state, reason) {
        ("PENDING", _) if HOPELESS.iter().any(|part| reason.contains(part)) => {
            Phase::Stuck(reason.into())
        }
        ("PENDING" | "CONFIGURING" | "REQUEUED" | "REQUEUE_HOLD" | "RESV_DEL_HOLD", _) => {
            Phase::Waiting(reason.into())
        }
        ("TIMEOUT", _) | ("COMPLETING", "TimeLimit") => {
            let end = super::read_time(limit).map(End::out_of_time);
            ended(end.unwrap_or(End::by("reached its time limit")))
        }
        ("OUT_OF_MEMORY", _) | ("COMPLETING", "OutOfMemory") => ended(End::out_of_memory(tag)),
        ("NODE_FAIL" | "BOOT_FAIL", _) | ("COMPLETING", "NodeDown") => {
            ended(End::by(format!("lost its node {node}").trim_end()))
        }
        ("COMPLETING" | "STAGE_OUT", _) => Phase::Closing,
        ("COMPLETED", _) => ended(End::default()),
        ("CANCELLED" | "REVOKED", _) => ended(End::by("was cancelled")),
        ("PREEMPTED", _) => ended(End::by("was preempted")),
        ("DEADLINE", _) => ended(End::by("missed its deadline")),
        ("FAILED" | "SPECIAL_EXIT", _) => ended(End::by(failure(status, reason))),
        _ => Phase::Running,
    };
    Some(Listed { id: id.into(), tag, node: (!node.is_empty()).then(|| node.into()), phase })
}

/// The status is as `wait` gives it.
fn failure(status: &str, reason: &str) -> String {
    match status.parse::<u32>().unwrap_or(0) {
        status @ 256.. if status % 256 == 0 => format!("failed with exit status {}", status >> 8),
        // A job that never ran has 1, or one of Slurm's own error numbers.
        signal @ 2..32 => format!("was killed by signal {signal}"),
        _ => format!("failed ({reason})"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn phase(state: &str, status: u32, reason: &str) -> Phase {
        let line = format!("12|{state}|n1|{status}|1:30:00|{reason}|0000002a-1c-104857600b-0g");
        read(&line).unwrap().phase
    }

    #[test]
    fn an_end_names_its_cause() {
        for (state, status, reason, how) in [
            ("OUT_OF_MEMORY", 253, "OutOfMemory", "exceeded its memory limit of 100 MiB"),
            ("COMPLETING", 0, "TimeLimit", "reached its time limit of 90 min"),
            ("NODE_FAIL", 0, "NodeDown", "lost its node n1"),
            ("FAILED", 127 << 8, "NonZeroExitCode", "failed with exit status 127"),
            ("FAILED", 9, "RaisedSignal", "was killed by signal 9"),
        ] {
            let Phase::Ended(end) = phase(state, status, reason) else { panic!("{state}") };
            assert_eq!(end.how.as_deref(), Some(how));
        }
    }

    #[test]
    fn only_some_limits_pass_with_time() {
        assert!(matches!(phase("PENDING", 0, "QOSMaxJobsPerUserLimit"), Phase::Waiting(_)));
        assert!(matches!(phase("PENDING", 0, "QOSMaxWallDurationPerJobLimit"), Phase::Stuck(_)));
    }
}
