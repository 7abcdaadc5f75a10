//! How much memory processes use.

use std::sync::atomic::{AtomicU64, Ordering};

/// The system's counts of resident pages are kept per processor, and so are approximate.
const SLACK_BYTES: u64 = 2 << 20;
const MAX_SAMPLED_PROCESSES: usize = 512;

pub(super) fn peak_above_ours(usage: &libc::rusage) -> u64 {
    static OURS: AtomicU64 = AtomicU64::new(0);
    let peak = usage.ru_maxrss as u64 * 1024;
    let exceeds_ours = || peak > OURS.load(Ordering::Relaxed) + SLACK_BYTES;
    if exceeds_ours() {
        OURS.fetch_max(own_peak(), Ordering::Relaxed);
    }
    if exceeds_ours() { peak } else { 0 }
}

fn own_peak() -> u64 {
    // SAFETY: the structure is plain numbers, and the call fills it in.
    unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_SELF, &mut usage);
        usage.ru_maxrss as u64 * 1024
    }
}

/// The larger of what a family of processes holds now and the peak of any one of them.
pub(super) fn sample(root: libc::pid_t) -> u64 {
    let (mut family, mut now, mut peak) = (vec![root], 0, 0);
    for _ in 0..MAX_SAMPLED_PROCESSES {
        let Some(pid) = family.pop() else { break };
        let read = |name: &str| std::fs::read_to_string(format!("/proc/{pid}/{name}"));
        let status = read("status").unwrap_or_default();
        // Mapped files are left out of the sum, since the processes share their libraries.
        now += kibibytes(&status, "RssAnon:").unwrap_or(0);
        peak = kibibytes(&status, "VmHWM:").unwrap_or(0).max(peak);
        let children = read(&format!("task/{pid}/children")).unwrap_or_default();
        family.extend(children.split_whitespace().flat_map(str::parse::<libc::pid_t>));
    }
    now.max(peak) * 1024
}

fn kibibytes(status: &str, label: &str) -> Option<u64> {
    let line = status.lines().find_map(|line| line.strip_prefix(label))?;
    line.split_whitespace().next()?.parse().ok()
}
