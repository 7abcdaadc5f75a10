//! What this machine offers a run.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

/// Without its domain, as batch systems know a node.
pub fn host_name() -> String {
    let mut name = [0_u8; 256];
    // SAFETY: the call is given the buffer's length, less room for a closing null.
    unsafe { libc::gethostname(name.as_mut_ptr().cast(), name.len() - 1) };
    let short = name.split(|byte| matches!(byte, 0 | b'.')).next().unwrap_or_default();
    String::from_utf8_lossy(short).into_owned()
}

/// In bytes: the machine's memory, or the limit of our control group if that is lower.
pub fn total_memory() -> u64 {
    // SAFETY: neither call takes a pointer.
    let (pages, page_size) =
        unsafe { (libc::sysconf(libc::_SC_PHYS_PAGES), libc::sysconf(libc::_SC_PAGESIZE)) };
    let groups = std::fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let limit = group_limit(&groups, Path::new("/sys/fs/cgroup"));
    (pages as u64).saturating_mul(page_size as u64).min(limit.unwrap_or(u64::MAX))
}

/// The lowest limit on any of our groups or their ancestors.
fn group_limit(groups: &str, mount: &Path) -> Option<u64> {
    let files = group_files(groups, mount, ["memory.limit_in_bytes", "memory.max"]);
    files.iter().filter_map(|file| std::fs::read_to_string(file).ok()?.trim().parse().ok()).min()
}

/// How many processes the kernel has killed for lack of memory: in our control group, or if that
/// keeps no count, on the machine.
pub fn out_of_memory_kills() -> u64 {
    // It stays open, since every batch asks.
    static COUNTER: LazyLock<Option<File>> = LazyLock::new(|| {
        let groups = std::fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
        kill_counter(&groups, Path::new("/sys/fs/cgroup"))
    });
    COUNTER.as_ref().and_then(kills_in).unwrap_or(0)
}

fn kill_counter(groups: &str, mount: &Path) -> Option<File> {
    let files = group_files(groups, mount, ["memory.oom_control", "memory.events"]);
    let files = files.into_iter().chain(["/proc/vmstat".into()]);
    files.flat_map(File::open).find(|file| kills_in(file).is_some())
}

fn kills_in(file: &File) -> Option<u64> {
    let mut buffer = [0; 8 << 10];
    let length = file.read_at(&mut buffer, 0).ok()?;
    let text = str::from_utf8(&buffer[..length]).ok()?;
    text.lines().find_map(|line| line.strip_prefix("oom_kill "))?.parse().ok()
}

/// Where a file of the memory controller would lie, for our group and then for its ancestors. It
/// has one name in each version of the interface.
fn group_files(groups: &str, mount: &Path, [first, second]: [&str; 2]) -> Vec<PathBuf> {
    let files = |line: &str| {
        let (controllers, group) = line.split_once(':')?.1.split_once(":/")?;
        let (mount, file) = match controllers {
            "" => (mount.to_owned(), second),
            _ if controllers.split(',').any(|name| name == "memory") => {
                (mount.join("memory"), first)
            }
            _ => return None,
        };
        Some(Vec::from_iter(Path::new(group).ancestors().map(|at| mount.join(at).join(file))))
    };
    groups.lines().filter_map(files).flatten().collect()
}

/// The GPUs that we may use, by the ids that `CUDA_VISIBLE_DEVICES` takes.
pub fn gpus() -> Vec<String> {
    match std::env::var("CUDA_VISIBLE_DEVICES") {
        Ok(list) => listed_gpus(&list),
        Err(_) => {
            let names = std::fs::read_dir("/dev").into_iter().flatten().flatten();
            let numbers = names.filter_map(|entry| {
                entry.file_name().to_str()?.strip_prefix("nvidia")?.parse::<u32>().ok()
            });
            // CUDA counts the devices that it can see from 0, whatever their files are called.
            (0..numbers.count()).map(|id| id.to_string()).collect()
        }
    }
}

/// As for CUDA, the list ends at the first entry that is no id, such as `-1`.
fn listed_gpus(list: &str) -> Vec<String> {
    let is_id =
        |id: &&str| id.parse::<u32>().is_ok() || id.starts_with("GPU-") || id.starts_with("MIG-");
    list.split(',').map(str::trim).take_while(is_id).map(String::from).collect()
}

/// The login name of whoever runs this process, or else their number.
pub fn user_name() -> String {
    let (mut strings, mut found) = (vec![0; 16 << 10], std::ptr::null_mut());
    // SAFETY: all zeros is a valid `passwd`. The call fills it with pointers into `strings`, which
    // outlives their use, and they are read only if it found an entry.
    unsafe {
        let (user, mut entry) = (libc::geteuid(), std::mem::zeroed());
        libc::getpwuid_r(user, &mut entry, strings.as_mut_ptr(), strings.len(), &mut found);
        match found.is_null() {
            true => user.to_string(),
            false => std::ffi::CStr::from_ptr(entry.pw_name).to_string_lossy().into_owned(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lowest_limit_above_us_counts() {
        let mount = tempfile::tempdir().unwrap();
        for (file, text) in [
            ("job/step/memory.max", "max\n"),
            ("job/memory.max", "2048\n"),
            ("memory/old/memory.limit_in_bytes", "512\n"),
        ] {
            let path = mount.path().join(file);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        }
        assert_eq!(group_limit("0::/job/step\n", mount.path()), Some(2048));
        assert_eq!(group_limit("3:cpu:/job\n2:memory:/old\n", mount.path()), Some(512));
        assert_eq!(group_limit("0::/\n", mount.path()), None);
    }

    #[test]
    fn kills_are_counted_by_the_nearest_group_that_can() {
        let mount = tempfile::tempdir().unwrap();
        std::fs::create_dir_all(mount.path().join("job/step")).unwrap();
        let events = "oom 5\noom_kill 3\noom_group_kill 1\n";
        std::fs::write(mount.path().join("job/memory.events"), events).unwrap();
        assert_eq!(kills_in(&kill_counter("0::/job/step\n", mount.path()).unwrap()), Some(3));
        assert!(kill_counter("0::/\n", mount.path()).is_some(), "the machine keeps a count");
    }

    #[test]
    fn a_list_of_gpus_ends_at_a_bad_id() {
        assert_eq!(listed_gpus("2, GPU-ab,-1,3"), ["2", "GPU-ab"]);
        assert!(listed_gpus("").is_empty());
    }
}
