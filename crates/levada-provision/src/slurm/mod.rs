//! Slurm, through its own commands.

mod partition;
mod queue;
mod request;

use crate::cluster::{Cluster, Listed, Rebuff, Tag};
use crate::command::Ending;
use crate::policy::Limits;
use crate::terms::{self, Terms, USUAL_TIME};
use anyhow::{Context, Result, bail};
use levada_model::fleet::Capacity;
use partition::Partition;
use std::io::{Read, Seek, SeekFrom};
use std::process::Command;
use std::time::Duration;

/// Variables that would change what the commands do, or describe the coordinator's own job.
const INHERITED: [&str; 9] = [
    "SBATCH_",
    "SCANCEL_",
    "SINFO_",
    "SLURM",
    "SQUEUE_",
    "SRUN_",
    "CUDA_VISIBLE_DEVICES",
    "ROCR_VISIBLE_DEVICES",
    "GPU_DEVICE_ORDINAL",
];
/// These say which cluster is meant, and who pays.
const KEPT: [&str; 5] =
    ["SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_CLUSTERS", "SLURM_JWT", "SBATCH_ACCOUNT"];

pub struct Slurm {
    terms: Terms,
    ending: Ending,
    partition: Partition,
    time: Duration,
    levada: String,
}

impl Slurm {
    pub fn open(terms: Terms, ending: Ending) -> Result<Self> {
        let profile = &terms.profile;
        request::check_options(&profile.options)?;
        let nodes = ending.run(command("sinfo").args(partition::QUESTION), "");
        let partition = Partition::read(&nodes.context("cannot reach Slurm")?, profile)?;
        let time = match (profile.time, partition.longest) {
            (Some(time), Some(longest)) if time > longest => bail!(
                "the profile's `time` is {}, but the partition allows {}",
                terms::time(time),
                terms::time(longest)
            ),
            (time, longest) => time.unwrap_or(USUAL_TIME.min(longest.unwrap_or(USUAL_TIME))),
        };
        let levada = match &profile.levada {
            Some(path) => path.clone(),
            None => std::env::current_exe()?.to_string_lossy().into_owned(),
        };
        fs_err::create_dir_all(&terms.logs)?;
        let slurm = Self { terms, ending, partition, time, levada };
        slurm.try_profile()?;
        Ok(slurm)
    }

    /// Has Slurm judge a job with the profile's own limits, without queueing it.
    fn try_profile(&self) -> Result<()> {
        let profile = &self.terms.profile;
        let (cpus, gpus) = (profile.cpus.map_or(1, u32::from), profile.gpus.unwrap_or(0));
        let least = self.limits().size_for(Capacity { cpus: 1, ..Capacity::default() }, 1);
        let size = Capacity { cpus, memory: profile.memory.unwrap_or(least.memory), gpus };
        let mut sbatch = command("sbatch");
        sbatch.arg("--test-only").args(self.options(Tag { nonce: 0, size }, &[]));
        match self.ending.run(&mut sbatch, "#!/bin/sh\n").map_err(request::judge) {
            Err(Rebuff::Refused(words)) => {
                bail!("Slurm refuses the profile's jobs ({}): {words}", terms::capacity(size))
            }
            _ => Ok(()),
        }
    }

    fn scancel(&self, words: impl IntoIterator<Item = String>) -> Result<()> {
        self.ending.run(command("scancel").arg("--quiet").args(words), "").map(drop)
    }
}

impl Cluster for Slurm {
    fn name(&self) -> &'static str {
        "Slurm"
    }

    fn limits(&self) -> Limits {
        self.terms.limits(self.partition.shapes.clone(), self.partition.memory_per_cpu)
    }

    fn submit(&mut self, tag: Tag, avoid: &[String]) -> Result<String, Rebuff> {
        let script = self.script(tag).map_err(|error| Rebuff::Refused(format!("{error:#}")))?;
        let mut sbatch = command("sbatch");
        sbatch.arg("--parsable").args(self.options(tag, avoid));
        let answer = self.ending.run(&mut sbatch, &script).map_err(request::judge)?;
        // A site's wrapper may print more, and a federation adds `;CLUSTER`.
        let mut ids = answer.lines().filter_map(|line| line.split(';').next());
        let id = ids.rfind(|id| id.parse::<u32>().is_ok());
        id.map(String::from).ok_or_else(|| Rebuff::Unclear(format!("`sbatch` said `{answer}`")))
    }

    fn list(&mut self) -> Result<Vec<Listed>> {
        let mut squeue = command("squeue");
        squeue.args(queue::QUESTION).args(["--name", &self.terms.name]);
        Ok(self.ending.run(&mut squeue, "")?.lines().filter_map(queue::read).collect())
    }

    fn cancel(&mut self, ids: &[String], only_waiting: bool) -> Result<()> {
        let state = only_waiting.then(|| "--state=PENDING".to_owned());
        let outcome = self.scancel(state.into_iter().chain(ids.iter().cloned()));
        // It fails for a job that has just started, and the next listing shows what is left.
        if only_waiting { Ok(()) } else { outcome }
    }

    fn cancel_all(&mut self) -> Result<()> {
        self.scancel(["--me".into(), format!("--name={}", self.terms.name)])
    }

    fn cancel_command(&self) -> String {
        format!("scancel --me --name={}", self.terms.name)
    }

    fn log_tail(&self, id: &str) -> Option<String> {
        let mut log = fs_err::File::open(self.terms.logs.join(format!("slurm-{id}.log"))).ok()?;
        log.seek(SeekFrom::Start(log.metadata().ok()?.len().saturating_sub(2000))).ok()?;
        let mut tail = Vec::new();
        log.read_to_end(&mut tail).ok()?;
        (!tail.is_empty()).then(|| String::from_utf8_lossy(&tail).into_owned())
    }
}

fn command(program: &str) -> Command {
    let mut command = Command::new(program);
    for (name, _) in std::env::vars_os() {
        let text = name.to_string_lossy();
        if INHERITED.iter().any(|start| text.starts_with(start)) && !KEPT.contains(&&*text) {
            command.env_remove(&name);
        }
    }
    // A job's temporary folder ends with that job.
    if std::env::var_os("SLURM_JOB_ID").is_some() {
        command.env_remove("TMPDIR");
    }
    command
}

/// `[[DAYS-]HOURS:]MINUTES:SECONDS`, as Slurm prints times.
fn read_time(text: &str) -> Option<Duration> {
    let parts = text.rsplit([':', '-']).zip([1, 60, 3600, 86_400]);
    let seconds = parts.map(|(part, unit)| Some(part.parse::<u64>().ok()? * unit));
    seconds.sum::<Option<u64>>().map(Duration::from_secs)
}
