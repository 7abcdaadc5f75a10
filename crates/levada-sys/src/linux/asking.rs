//! Asking a command to save: SIGUSR1 goes to those of its processes that are ready for it.
//!
//! The signal would kill any other, such as the shell around a program, or `tee` behind it.

use std::collections::BTreeMap;

type Pid = libc::pid_t;

/// Signals the outermost processes that handle SIGUSR1, among those that have `variable` (as
/// `NAME=value`) in their environment and their descendants. Says whether there was one.
///
/// Going by a variable also finds those in a container, which need not descend from this process.
pub fn ask_to_save(variable: &[u8]) -> bool {
    let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    let pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse::<Pid>().ok());
    let parents = BTreeMap::from_iter(pids.filter_map(|pid| Some((pid, parent_of(pid)?))));
    let has_variable =
        |pid: &Pid| read(*pid, "environ").split(|&b| b == 0).any(|it| it == variable);
    let marked = Vec::from_iter(parents.keys().copied().filter(has_variable));
    let ancestors = |pid: Pid| {
        let parent = |pid: &Pid| parents.get(pid).copied();
        std::iter::successors(parent(&pid), parent).take(parents.len())
    };
    let is_outermost = |&pid: &Pid| !ancestors(pid).any(|above| marked.contains(&above));
    let (mut open, mut has_asked) =
        (Vec::from_iter(marked.iter().copied().filter(is_outermost)), false);
    while let Some(pid) = open.pop() {
        if is_ready(pid) {
            // SAFETY: takes no pointer.
            has_asked |= unsafe { libc::kill(pid, libc::SIGUSR1) } == 0;
        } else {
            open.extend(parents.iter().filter(|(_, parent)| **parent == pid).map(|it| it.0));
        }
    }
    has_asked
}

fn read(pid: Pid, file: &str) -> Vec<u8> {
    std::fs::read(format!("/proc/{pid}/{file}")).unwrap_or_default()
}

fn parent_of(pid: Pid) -> Option<Pid> {
    let stat = read(pid, "stat");
    String::from_utf8_lossy(&stat).rsplit(')').next()?.split_whitespace().nth(1)?.parse().ok()
}

fn caught_signals(pid: Pid) -> Option<u64> {
    let status = read(pid, "status");
    let status = String::from_utf8_lossy(&status);
    let mask = status.lines().find_map(|line| line.strip_prefix("SigCgt:"))?;
    u64::from_str_radix(mask.trim(), 16).ok()
}

fn is_ready(pid: Pid) -> bool {
    let Some(mask) = caught_signals(pid) else { return false };
    let catches = |signal: i32| mask >> (signal - 1) & 1 == 1;
    let is_bash =
        || std::fs::read_link(format!("/proc/{pid}/exe")).is_ok_and(|path| path.ends_with("bash"));
    // With a trap on EXIT, bash catches every fatal signal, only to clear up and die of it.
    let only_dies = || catches(libc::SIGVTALRM) && is_bash() && !names_the_signal(pid);
    // A shell's child may have become another program meanwhile.
    catches(libc::SIGUSR1) && !only_dies() && caught_signals(pid) == Some(mask)
}

/// Bash has its text as an argument, or its script open as descriptor 255.
fn names_the_signal(bash: Pid) -> bool {
    let is_file = std::fs::metadata(format!("/proc/{bash}/fd/255")).is_ok_and(|it| it.is_file());
    let text = read(bash, if is_file { "fd/255" } else { "cmdline" }).to_ascii_uppercase();
    let mut words = text.split(|byte| b" \t\r\n;\0".contains(byte));
    words.any(|word| word == b"USR1" || word == b"SIGUSR1")
}
