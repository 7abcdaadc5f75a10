//! Finds the processes that left their group, by a mark in the environment that they inherited.

use super::child::kill;
use std::ffi::CStr;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

/// Too short for process ids to go all the way round.
const BRIEF: Duration = Duration::from_millis(500);
/// How many milliseconds a process is given to die, or to load its program.
const PATIENCE: u32 = 200;

/// The moment from which a group could start processes.
#[derive(Clone, Copy)]
pub(super) struct Outset {
    pub began: Instant,
    /// The last process id that was given out by then.
    pub latest_id: libc::pid_t,
}

impl Outset {
    pub fn now() -> Self {
        Self { began: Instant::now(), latest_id: latest_id().unwrap_or(libc::pid_t::MAX) }
    }
}

/// Kills whatever has the `mark` of a group, and waits until it is gone.
/// After a brief command this costs one read, and one call for each id given out meanwhile.
pub(super) fn end(outset: Outset, mark: &CStr) {
    for _ in 0..PATIENCE {
        let mut found = false;
        for pid in started_since(outset) {
            // SAFETY: takes no pointer.
            let group = unsafe { libc::getpgid(pid) };
            if group > 0 && !super::reaper::has(group) && has_mark(pid, mark) {
                kill(if group == pid { -group } else { pid });
                found = true;
            }
        }
        if !found {
            return;
        }
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// May have others too.
pub(super) fn started_since(Outset { began, latest_id: before }: Outset) -> Vec<libc::pid_t> {
    match latest_id().filter(|&latest| latest >= before && began.elapsed() < BRIEF) {
        Some(latest) => (before + 1..=latest).collect(),
        None => (std::fs::read_dir("/proc").into_iter().flatten().flatten())
            .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
            .collect(),
    }
}

fn latest_id() -> Option<libc::pid_t> {
    static LOAD: LazyLock<Option<File>> = LazyLock::new(|| File::open("/proc/loadavg").ok());
    let mut line = [0; 128];
    let length = LOAD.as_ref()?.read_at(&mut line, 0).ok()?;
    str::from_utf8(&line[..length]).ok()?.split_whitespace().last()?.parse().ok()
}

pub(super) fn has_mark(pid: libc::pid_t, mark: &CStr) -> bool {
    let read = || std::fs::read(format!("/proc/{pid}/environ"));
    let Ok(mut variables) = read() else { return false };
    // That is also how it looks in the middle of `exec`.
    if variables.is_empty() {
        for _ in (0..PATIENCE).take_while(|_| is_loading(pid)) {
            std::thread::sleep(Duration::from_millis(1));
        }
        variables = read().unwrap_or_default();
    }
    variables.split(|&byte| byte == 0).any(|entry| entry == mark.to_bytes())
}

/// Whether it has memory but no code yet.
fn is_loading(pid: libc::pid_t) -> bool {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).unwrap_or_default();
    let after_name = stat.rsplit(')').next().unwrap_or_default();
    // As proc(5) numbers them.
    let field = |number: usize| after_name.split_whitespace().nth(number - 3);
    let (size, start_of_code) = (field(23), field(26));
    size != Some("0") && start_of_code == Some("0")
}
