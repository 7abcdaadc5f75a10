//! What every job is told, on either system.

use crate::policy::Limits;
use levada_model::fleet::Capacity;
use levada_settings::Profile;
use std::path::PathBuf;
use std::time::Duration;

pub const MIB: u64 = 1 << 20;
pub const USUAL_TIME: Duration = Duration::from_secs(3600);

pub struct Terms {
    pub profile: Profile,
    /// Shared by all jobs of one home.
    pub name: String,
    pub join_file: PathBuf,
    pub logs: PathBuf,
    /// The cores of a plan's nodes. The plan says when those leave, idle or not.
    pub planned_cpus: Option<u32>,
}

impl Terms {
    /// `share` is a core's part of a machine's memory. The profile's `memory` overrides it.
    pub fn limits(&self, shapes: Vec<Capacity>, share: u64) -> Limits {
        let cpus = shapes.iter().map(|shape| shape.cpus).max().unwrap_or(1);
        Limits {
            shapes,
            memory_per_cpu: self.profile.memory.map_or(share, |memory| memory / u64::from(cpus)),
            least_memory: 512 * MIB,
            max_workers: self.profile.max_workers.map_or(10, |most| most.get() as usize),
            site: self.profile.site.clone(),
            poll: self.profile.poll.unwrap_or(Duration::from_secs(30)),
        }
    }

    /// The worker's options, but for those that depend on where and when it starts.
    pub fn worker_options(&self, size: Capacity) -> Vec<String> {
        let mut options = vec![format!("-j{}", size.cpus), format!("--memory={}", size.memory)];
        options.push(format!("--memory-tier={}", (size.memory / 4).min(256 * MIB)));
        let is_planned = self.planned_cpus == Some(size.cpus) && size.gpus == 0;
        options.extend((!is_planned).then(|| "--idle-timeout=60s".to_owned()));
        options.push("--patience=5m".to_owned());
        options.extend(self.profile.site.iter().map(|site| format!("--site={site}")));
        options
    }
}

/// Follows the job's name.
pub fn limits_text(capacity: Capacity, limit: Duration) -> String {
    let (memory, limit) = (size(capacity.memory), time(limit));
    format!(", with a memory limit of {memory} and a time limit of {limit}")
}

pub fn size(bytes: u64) -> String {
    match bytes / MIB {
        whole if whole % 1024 == 0 || whole > 10_240 => format!("{} GiB", whole / 1024),
        whole => format!("{whole} MiB"),
    }
}

pub fn time(time: Duration) -> String {
    match time.as_secs() {
        seconds if seconds % 3600 == 0 => format!("{} h", seconds / 3600),
        seconds if seconds % 60 == 0 => format!("{} min", seconds / 60),
        seconds => format!("{seconds} s"),
    }
}

pub fn capacity(Capacity { cpus, memory, gpus }: Capacity) -> String {
    let count = |count, noun| format!("{count} {noun}{}", if count == 1 { "" } else { "s" });
    let gpus = if gpus > 0 { format!(", {}", count(gpus, "GPU")) } else { String::new() };
    format!("{}, {}{gpus}", count(cpus, "core"), size(memory))
}
