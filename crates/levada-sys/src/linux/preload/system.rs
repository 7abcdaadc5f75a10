//! What the library uses of glibc on x86-64. It is compiled without other crates.

use core::ffi::{c_char, c_int, c_void};

pub const CLONE_PARENT: c_int = 0x8000;
pub const SIGCHLD: c_int = 17;
pub const LC_ALL: c_int = 6;
pub const MSG_WAITALL: c_int = 0x100;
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
    pub fn mblen(text: *const c_char, length: usize) -> c_int;
    pub fn pipe(ends: *mut [c_int; 2]) -> c_int;
    pub fn read(descriptor: c_int, bytes: *mut u8, length: usize) -> isize;
    pub fn recv(socket: c_int, buffer: *mut c_char, length: usize, flags: c_int) -> isize;
    pub fn recvmsg(socket: c_int, message: *mut Message, flags: c_int) -> isize;
    pub fn setlocale(category: c_int, name: *const c_char) -> *const c_char;
    pub fn strlen(text: *const c_char) -> usize;
    pub fn write(descriptor: c_int, bytes: *const u8, length: usize) -> isize;
}
