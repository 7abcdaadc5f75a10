//! Hints and syncs that the standard library lacks.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::time::Duration;

/// The longest that any file system's clock stands still. Writes within one tick get the same times.
pub const LONGEST_TICK: Duration = Duration::from_secs(2);

/// Starts writing a file's dirty pages without waiting, so that a later sync finds little to do.
pub fn start_writeback(file: &File) {
    // SAFETY: the descriptor is open, and the call touches no memory. It is only a hint.
    unsafe { libc::sync_file_range(file.as_raw_fd(), 0, 0, libc::SYNC_FILE_RANGE_WRITE) };
}

/// Lets the system reuse the memory of a file's synced pages now, rather than that of other files.
pub fn forget_pages(file: &File, part: Option<std::ops::Range<u64>>) {
    // A length of 0 reaches to the end.
    let (start, length) = part.map_or((0, 0), |it| (it.start as _, (it.end - it.start) as _));
    // SAFETY: the descriptor is open, and the call touches no memory. It is only a hint.
    unsafe { libc::posix_fadvise(file.as_raw_fd(), start, length, libc::POSIX_FADV_DONTNEED) };
}

/// Makes an empty file a reflink of another, and says whether the file system can.
pub fn share_blocks(source: &File, target: &File) -> bool {
    // SAFETY: both descriptors are open, and the call touches no memory.
    unsafe { libc::ioctl(target.as_raw_fd(), libc::FICLONE, source.as_raw_fd()) == 0 }
}

/// Makes all that was written to the file system that holds `file` durable.
pub fn sync_file_system(file: &File) -> std::io::Result<()> {
    // SAFETY: the descriptor is open, and the call touches no memory.
    match unsafe { libc::syncfs(file.as_raw_fd()) } {
        0 => Ok(()),
        _ => Err(std::io::Error::last_os_error()),
    }
}

/// The bytes that an ordinary user can still write to the file system that holds `path`.
pub fn free_space(path: &std::path::Path) -> std::io::Result<u64> {
    let folder = File::open(path)?;
    // SAFETY: the structure is plain numbers, and the call fills it in.
    unsafe {
        let mut disk: libc::statvfs = std::mem::zeroed();
        super::check(libc::fstatvfs(folder.as_raw_fd(), &mut disk))?;
        Ok((disk.f_bavail as u64).saturating_mul(disk.f_frsize as u64))
    }
}

/// Whether any process has the file open or mapped for writing, or the system cannot tell.
pub fn may_be_open_for_writing(path: &std::path::Path) -> bool {
    try_lease(path, libc::F_RDLCK).is_err()
}

/// Whether any process has the file open or mapped at all, or the system cannot tell.
pub fn may_be_open(path: &std::path::Path) -> bool {
    try_lease(path, libc::F_WRLCK).is_err()
}

/// Whether it is open for writing; false where the system cannot tell, as for other users' files.
pub fn is_being_written(path: &std::path::Path) -> bool {
    // NFS gives the same refusal for a file that nobody writes.
    try_lease(path, libc::F_RDLCK).is_err_and(|error| error.raw_os_error() == Some(libc::EAGAIN))
        && !lies_on(path, &[libc::NFS_SUPER_MAGIC as u32])
}

/// Whether the file system is known to change a file's times at a write through a mapping. Tmpfs
/// is one that does not.
pub fn shows_mapped_writes(path: &std::path::Path) -> bool {
    let known = [libc::EXT4_SUPER_MAGIC, libc::XFS_SUPER_MAGIC, libc::BTRFS_SUPER_MAGIC];
    lies_on(path, &known.map(|kind| kind as u32))
}

fn lies_on(path: &std::path::Path, file_systems: &[u32]) -> bool {
    // SAFETY: the structure is plain numbers, and the call fills it in.
    File::open(path).is_ok_and(|file| unsafe {
        let mut disk: libc::statfs = std::mem::zeroed();
        libc::fstatfs(file.as_raw_fd(), &mut disk) == 0
            && file_systems.contains(&(disk.f_type as u32))
    })
}

fn try_lease(path: &std::path::Path, kind: i32) -> std::io::Result<()> {
    const F_SETSIG: i32 = 10;
    let file = File::open(path)?;
    // SAFETY: the descriptor is open, and these calls touch no memory.
    let control = |command, value: i32| unsafe { libc::fcntl(file.as_raw_fd(), command, value) };
    // A read lease is refused while there is a writer, and a write lease while there is anyone.
    // One who came just now would send us a signal, so we ask for one that is ignored.
    let has_failed = control(F_SETSIG, libc::SIGURG) != 0
        || control(libc::F_SETLEASE, kind) != 0
        || control(libc::F_SETLEASE, libc::F_UNLCK) != 0;
    if has_failed { Err(std::io::Error::last_os_error()) } else { Ok(()) }
}

/// A file with no name, which lives in memory.
pub fn memory_file() -> std::io::Result<std::fs::File> {
    // SAFETY: the name ends in a null, and the descriptor is new, so it is ours to close.
    unsafe {
        let descriptor = super::check(libc::memfd_create(c"levada".as_ptr(), libc::MFD_CLOEXEC))?;
        Ok(std::os::fd::FromRawFd::from_raw_fd(descriptor))
    }
}

/// Lets this process have as many open files as it may.
pub fn allow_many_open_files() {
    // SAFETY: the structure is plain numbers, which the first call fills in.
    unsafe {
        let mut limit: libc::rlimit = std::mem::zeroed();
        if libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) == 0 {
            // Steps inherit it, and some programs close every possible descriptor when they start.
            limit.rlim_cur = limit.rlim_cur.max(limit.rlim_max.min(1 << 16));
            libc::setrlimit(libc::RLIMIT_NOFILE, &limit);
        }
    }
}
