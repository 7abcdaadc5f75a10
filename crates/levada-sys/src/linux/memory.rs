//! How much memory processes use.

use std::sync::atomic::{AtomicU64, Ordering};

/// The system's counts of resident pages are kept per processor, and so are approximate.
const SLACK_BYTES: u64 = 2 << 20;
/// More than a program's usual libraries.
const LARGE_MAPPING: u64 = 64 << 20;
/// Written to `clear_refs`, it lowers a process's peak to what it holds now.
const RESET_PEAK: &str = "5";
const MAX_SAMPLED_PROCESSES: usize = 512;

fn peak_above_ours(usage: &libc::rusage) -> u64 {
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

/// In bytes, and without mapped files: processes share those, and the system can drop them.
#[derive(Clone, Copy, Debug, Default)]
pub struct Memory {
    /// What a family of processes holds now.
    pub held: u64,
    /// The larger of that and the peak of any one of them.
    pub peak: u64,
}

/// The system keeps only a peak that includes mapped files. This follows them, to leave them out.
#[derive(Default)]
pub(super) struct Meter {
    most_mapped: AtomicU64,
}

impl Meter {
    /// With `resets`, the next sample's peak is that since this one.
    pub fn sample(&self, root: libc::pid_t, resets: bool) -> Memory {
        let (mut family, mut held, mut peak, mut mapped) = (vec![root], 0, 0, 0);
        for _ in 0..MAX_SAMPLED_PROCESSES {
            let Some(pid) = family.pop() else { break };
            let path = |name: &str| format!("/proc/{pid}/{name}");
            let read = |name: &str| std::fs::read_to_string(path(name)).unwrap_or_default();
            let status = read("status");
            let [anonymous, files, shared, highest] =
                ["RssAnon:", "RssFile:", "RssShmem:", "VmHWM:"]
                    .map(|label| kibibytes(&status, label).unwrap_or(0) * 1024);
            held += anonymous;
            mapped = mapped.max(files + shared);
            peak = peak.max(highest.saturating_sub(files + shared));
            if resets && highest > anonymous + files + shared + SLACK_BYTES {
                // Where that is not allowed, the peak stays an upper bound.
                _ = std::fs::write(path("clear_refs"), RESET_PEAK);
            }
            let children = read(&format!("task/{pid}/children"));
            family.extend(children.split_whitespace().flat_map(str::parse::<libc::pid_t>));
        }
        let before = match resets {
            true => self.most_mapped.swap(mapped, Ordering::Relaxed),
            false => self.most_mapped.fetch_max(mapped, Ordering::Relaxed),
        };
        // Nothing says how much of the peak was a mapping that is gone.
        let has_unmapped = before > mapped + LARGE_MAPPING;
        Memory { held, peak: if has_unmapped { held } else { peak.max(held) } }
    }

    pub fn peak_at_exit(&self, usage: &libc::rusage) -> u64 {
        let has_mapped = self.most_mapped.load(Ordering::Relaxed) > LARGE_MAPPING;
        if has_mapped { 0 } else { peak_above_ours(usage) }
    }
}

fn kibibytes(status: &str, label: &str) -> Option<u64> {
    let line = status.lines().find_map(|line| line.strip_prefix(label))?;
    line.split_whitespace().next()?.parse().ok()
}

/// Lets this process reuse a batch's buffers for the next, where glibc would give them back to the
/// system and fault them in anew.
pub fn keep_freed_buffers() {
    #[cfg(target_env = "gnu")]
    // SAFETY: the calls only set numbers, under the allocator's own lock.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 4 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 8 << 20);
    }
}
