//! What the library uses of glibc on x86-64. It is compiled without other crates.

use core::ffi::{c_char, c_int, c_long, c_void};

pub const CLONE_VM: c_int = 0x100;
pub const CLONE_PARENT: c_int = 0x8000;
pub const CLONE_CHILD_CLEARTID: c_int = 0x20_0000;
pub const SIGCHLD: c_int = 17;
pub const SYS_FUTEX: c_long = 202;
pub const SYS_GETRANDOM: c_long = 318;
pub const FUTEX_WAIT: c_long = 0;
pub const LC_ALL: c_int = 6;
pub const O_RDONLY: c_int = 0;
pub const O_WRONLY: c_int = 1;
pub const MSG_WAITALL: c_int = 0x100;
pub const PROT_READ_WRITE: c_int = 3;
pub const MAP_SHARED_ANONYMOUS: c_int = 0x21;
pub const MADV_DONTFORK: c_int = 10;
pub const RTLD_NEXT: isize = -1;

#[repr(C)]
pub struct Buffer {
    pub start: *mut c_void,
    pub length: usize,
}

/// `struct msghdr`.
#[repr(C)]
pub struct Message {
    pub name: *mut c_void,
    pub name_length: u32,
    pub buffers: *mut Buffer,
    pub buffer_count: usize,
    pub control: Buffer,
    pub flags: c_int,
}

#[link(name = "c")]
#[link(name = "dl")]
unsafe extern "C" {
    pub static mut environ: *const *mut c_char;

    pub safe fn _exit(status: c_int) -> !;
    pub safe fn exit(status: c_int) -> !;
    pub safe fn getpid() -> c_int;
    pub fn brk(end: usize) -> c_int;
    pub fn chdir(path: *const c_char) -> c_int;
    pub fn clone(
        start: unsafe extern "C" fn(*const c_void) -> c_int,
        stack: usize,
        flags: c_int,
        argument: *const c_void,
        ...
    ) -> c_int;
    pub fn close(descriptor: c_int) -> c_int;
    pub fn dlsym(handle: isize, name: *const c_char) -> *const c_void;
    pub fn dup2(source: c_int, target: c_int) -> c_int;
    pub fn madvise(start: *mut c_void, length: usize, advice: c_int) -> c_int;
    pub fn mblen(text: *const c_char, length: usize) -> c_int;
    pub fn mmap(
        at: usize,
        length: usize,
        access: c_int,
        flags: c_int,
        file: c_int,
        offset: i64,
    ) -> *mut c_void;
    pub fn munmap(start: usize, length: usize) -> c_int;
    pub fn open(path: *const c_char, flags: c_int, ...) -> c_int;
    pub fn pread(descriptor: c_int, buffer: *mut u8, length: usize, offset: i64) -> isize;
    pub fn recv(socket: c_int, buffer: *mut c_char, length: usize, flags: c_int) -> isize;
    pub fn recvmsg(socket: c_int, message: *mut Message, flags: c_int) -> isize;
    pub fn sbrk(change: isize) -> usize;
    pub fn setlocale(category: c_int, name: *const c_char) -> *const c_char;
    pub fn strlen(text: *const c_char) -> usize;
    pub fn syscall(number: c_long, ...) -> c_long;
    pub fn write(descriptor: c_int, bytes: *const u8, length: usize) -> isize;
}
