//! What `sbatch` is given, and what its errors mean.

use super::Slurm;
use crate::cluster::{Rebuff, Tag};
use crate::terms::{self, MIB};
use anyhow::{Result, bail};

const JOB: &str = include_str!("job.sh");
/// Options that would hide a job from Levada, or give it another size than its worker assumes.
const RESERVED: [&str; 17] = [
    "array",
    "chdir",
    "clusters",
    "comment",
    "cpus-per-task",
    "job-name",
    "mem",
    "mem-per-cpu",
    "nodes",
    "ntasks",
    "output",
    "partition",
    "requeue",
    "test-only",
    "time",
    "wait",
    "wrap",
];
const BUSY: [&str; 9] = [
    "timed out",
    "unable to contact",
    "temporarily",
    "connection",
    "zero bytes",
    "standby",
    "try again",
    "maxsubmit",
    "grpsubmit",
];
const REFUSED: [&str; 9] = [
    "invalid",
    "unrecognized",
    "not available",
    "can not be satisfied",
    "violates",
    "denied",
    "permitted",
    "mutually exclusive",
    "cannot run `sbatch`",
];

pub fn check_options(options: &[String]) -> Result<()> {
    for name in options.iter().filter_map(|option| option.split('=').next()) {
        if RESERVED.contains(&name.trim_start_matches('-')) {
            bail!(
                "`{name}` cannot be in a profile's `options`, since Levada sets or depends on it; \
                 the profile has `partition`, `time`, `cpus` and `memory`"
            );
        }
    }
    Ok(())
}

pub fn judge(error: anyhow::Error) -> Rebuff {
    Rebuff::of(&error, &BUSY, &REFUSED)
}

impl Slurm {
    pub(super) fn options(&self, tag: Tag, avoid: &[String]) -> Vec<String> {
        let (profile, size) = (&self.terms.profile, tag.size);
        let resource = profile.gpu_resource.as_deref().unwrap_or("gpu");
        // Of an option that is given twice only the last counts, so these lists are merged.
        let merged = |name: &str, mut own: Vec<String>| {
            let given = profile.options.iter().filter_map(|option| option.strip_prefix(name));
            own.extend(given.map(String::from));
            (!own.is_empty()).then(|| format!("{name}{}", own.join(",")))
        };
        let nodes = avoid.iter().filter_map(|machine| self.partition.node_of(machine));
        let gpus = (size.gpus > 0).then(|| format!("{resource}:{}", size.gpus));
        let named =
            |name, value: &Option<String>| value.as_ref().map(|it| format!("--{name}={it}"));
        let optional = [
            named("partition", &profile.partition),
            named("account", &profile.account),
            named("qos", &profile.qos),
            named("constraint", &profile.constraint),
            merged("--exclude=", nodes.map(String::from).collect()),
            merged("--gres=", Vec::from_iter(gpus)),
            self.partition.knows_memory.then(|| format!("--mem={}M", size.memory.div_ceil(MIB))),
        ];
        let mut options = profile.options.clone();
        options.extend(optional.into_iter().flatten());
        options.extend([
            format!("--job-name={}", self.terms.name),
            format!("--comment={tag}"),
            format!("--cpus-per-task={}", size.cpus),
            format!("--time={}", self.time.as_secs().div_ceil(60)),
        ]);
        // The node may have none of this machine's folders.
        let fixed = ["--nodes=1", "--ntasks=1", "--no-requeue", "--chdir=/", "--output=/dev/null"];
        options.extend(fixed.map(String::from));
        options
    }

    /// It holds the token, and so goes to standard input only.
    pub(super) fn script(&self, tag: Tag) -> Result<String> {
        let profile = &self.terms.profile;
        let mut script = String::from("#!/bin/bash\n");
        for (name, value) in [
            ("tag", tag.to_string()),
            ("logs", std::path::absolute(&self.terms.logs)?.to_string_lossy().into_owned()),
            ("setup", profile.setup.join("\n")),
            ("scratch", profile.scratch.clone().unwrap_or_default()),
            ("program", self.levada.clone()),
            ("seconds", self.time.as_secs().to_string()),
            ("gpus", tag.size.gpus.to_string()),
            ("limits", terms::limits_text(tag.size, self.time)),
        ] {
            script += &format!("levada_{name}={}\n", shlex::try_quote(&value)?);
        }
        let options = self.terms.worker_options(tag.size);
        let options = shlex::try_join(options.iter().map(String::as_str))?;
        // In a variable, the token would be printed by a `setup` that lists them.
        let join = fs_err::read_to_string(&self.terms.join_file)?;
        let body = JOB.replace("JOIN_TEXT", &shlex::try_quote(&join)?);
        Ok(format!("{script}levada_options=({options})\n{body}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_queue_is_waited_for_and_a_broken_rule_is_not() {
        let judged = |words: &str| judge(anyhow::anyhow!("sbatch: error: {words}"));
        let policy = "Batch job submission failed: Job violates accounting/QOS policy";
        let full = judged(&format!("QOSMaxSubmitJobPerUserLimit\n{policy}"));
        assert!(matches!(full, Rebuff::Busy(_)));
        assert!(matches!(judged(&format!("QOSMaxCpuPerJobLimit\n{policy}")), Rebuff::Refused(_)));
        assert!(matches!(judged("Socket timed out on send/recv operation"), Rebuff::Busy(_)));
        assert!(matches!(judged("Please name a project"), Rebuff::Unclear(_)));
    }
}
