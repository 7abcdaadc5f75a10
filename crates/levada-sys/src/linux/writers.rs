//! The files that the members of a process group have open for writing.

use super::strays::{Outset, has_mark, started_since};
use std::ffi::CStr;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

pub struct Writer {
    pub program: String,
    pub file: PathBuf,
}

/// If there is none, the group is left stopped, so that there will be none.
pub(super) fn find(
    group: libc::pid_t,
    outset: Outset,
    mark: &CStr,
    is_wanted: impl Fn(&Path) -> bool,
) -> Option<Writer> {
    // SAFETY: takes no pointer.
    let signal = |number| unsafe { libc::kill(-group, number) };
    // SAFETY: both take no pointer.
    let place = |pid| unsafe { (libc::getpgid(pid), libc::getsid(pid)) };
    // `timeout` leaves the group. To leave the session too is to ask not to be waited for.
    let is_member = |&pid: &libc::pid_t| {
        let (own, session) = place(pid);
        let has_strayed = || !super::reaper::has(own) && session == place(group).1;
        pid != group && own > 0 && (own == group || (has_strayed() && has_mark(pid, mark)))
    };
    signal(libc::SIGSTOP);
    let writer = started_since(outset).into_iter().filter(is_member).find_map(|pid| {
        let file = written_by(pid).find(|file| is_wanted(file))?;
        let name = std::fs::read_to_string(format!("/proc/{pid}/comm")).unwrap_or_default();
        Some(Writer { program: name.trim_end().to_owned(), file })
    });
    writer.inspect(|_| _ = signal(libc::SIGCONT))
}

/// The link for a descriptor has the permissions that it was opened with.
fn written_by(pid: libc::pid_t) -> impl Iterator<Item = PathBuf> {
    let links = std::fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
    links
        .filter(|link| link.metadata().is_ok_and(|it| it.mode() & libc::S_IWUSR != 0))
        .filter_map(|link| std::fs::read_link(link.path()).ok())
        .filter(|file| file.is_absolute() && !file.starts_with("/dev/null"))
}
