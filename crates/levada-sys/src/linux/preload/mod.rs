//! The library that makes a loaded program the server of a [warm start](super::warm).
//!
//! It takes over just before `main`. Then, time and again, it forks a process that gets arguments,
//! variables and streams from the socket, and calls `main`.
//!
//! So the program does all its own start-up each time, in a process that shares nothing with the
//! others. Only loading it is saved.
//!
//! `build.rs` compiles this folder alone, with `preloaded` set.

#![cfg_attr(preloaded, no_std)]
#![allow(dead_code, reason = "the library and the crate each use a part")]

mod system;

use core::ffi::{c_char, c_int, c_void};
use core::ops::Range;
use core::ptr::null_mut;
use system::*;

/// The server's descriptors, after the standard three.
pub const SOCKET: c_int = 3;
pub const LIBRARY: c_int = 4;
/// The server is started with so many bytes of arguments, and of variables. A process's own take
/// their place, since that is where `/proc` looks.
pub const ROOM_BYTES: usize = 32 << 10;
/// The most arguments, and the most variables.
pub const MAX_STRINGS: usize = 512;
const PATH_BYTES: usize = 4 << 10;
/// Between the server's part of the stack and the process's.
const STACK_GAP_BYTES: usize = 16 << 10;
const TITLE: &[u8] = b"levada: warm start";

/// A request begins with the bytes of its arguments, its variables and its directory. These follow,
/// each string with its null.
pub type Lengths = [usize; 3];

/// A `struct cmsghdr` with the standard streams, which comes with a request.
#[derive(Default)]
#[repr(C)]
pub struct Streams {
    pub length: usize,
    pub level: c_int,
    pub kind: c_int,
    pub descriptors: [c_int; 3],
}

impl Streams {
    pub const LENGTH: usize = core::mem::offset_of!(Self, descriptors) + size_of::<[c_int; 3]>();
}

type Strings = *const *mut c_char;
type Main = unsafe extern "C" fn(c_int, Strings, Strings) -> c_int;
type Start = unsafe extern "C" fn(Main, c_int, Strings, usize, usize, usize, usize) -> c_int;

static mut MAIN: Option<Main> = None;

/// What the server gives one process.
struct Turn {
    args: *mut c_char,
    env: *mut c_char,
    /// A pipe, on which the process says that it has its request.
    receipt: [c_int; 2],
}

/// Has glibc's function of this name call [`serve`] in place of `main`.
#[cfg_attr(preloaded, unsafe(no_mangle))]
unsafe extern "C" fn __libc_start_main(
    main: Main,
    count: c_int,
    args: Strings,
    init: usize,
    fini: usize,
    loaders_fini: usize,
    stack_end: usize,
) -> c_int {
    // SAFETY: there is one thread, and the next function of this name has this signature.
    unsafe {
        MAIN = Some(main);
        let start = dlsym(RTLD_NEXT, c"__libc_start_main".as_ptr());
        core::mem::transmute::<*const c_void, Option<Start>>(start).map_or_else(
            || _exit(1),
            |start| start(serve, count, args, init, fini, loaders_fini, stack_end),
        )
    }
}

/// Leaves at the first doubt, which closes the socket.
unsafe extern "C" fn serve(_: c_int, args: Strings, env: Strings) -> c_int {
    // SAFETY: there is one thread, and the system lays out the strings end to end.
    unsafe {
        close(LIBRARY);
        load_locale();
        let (args, env) = (extent(args), extent(env));
        if args.len() < ROOM_BYTES || env.len() < ROOM_BYTES || args.end != env.start {
            _exit(1);
        }
        let strings = args.start..env.end;
        let (args, env) = (args.start as *mut c_char, env.start as *mut c_char);
        args.write_bytes(0, strings.len());
        args.copy_from(TITLE.as_ptr().cast(), TITLE.len());
        while take_turn(args, env) {}
        _exit(1)
    }
}

/// Glibc keeps the locale's files mapped, so that no process has to look for them again.
unsafe fn load_locale() {
    // SAFETY: the strings end in a null.
    unsafe {
        setlocale(LC_ALL, c"".as_ptr());
        mblen(c"a".as_ptr(), 1);
        setlocale(LC_ALL, c"C".as_ptr());
    }
}

/// The addresses from the first string of a list to the end of its last.
unsafe fn extent(list: Strings) -> Range<usize> {
    // SAFETY: the list and its strings end in a null.
    unsafe {
        let strings = (0..).map(|at| *list.add(at)).take_while(|string| !string.is_null());
        *list as usize..strings.last().map_or(0, |last| last as usize + strlen(last) + 1)
    }
}

/// Makes a process as a child of our parent, and says whether it got as far as taking a request.
#[inline(never)]
unsafe fn take_turn(args: *mut c_char, env: *mut c_char) -> bool {
    let mut turn = Turn { args, env, receipt: [0; 2] };
    let stack = (&raw const turn as usize - STACK_GAP_BYTES) & !15;
    // SAFETY: the process has a copy of our memory, and uses the stack below `turn`.
    unsafe {
        if pipe(&raw mut turn.receipt) < 0
            || clone(run, stack, CLONE_PARENT | SIGCHLD, (&raw const turn).cast()) < 0
        {
            return false;
        }
        close(turn.receipt[1]);
        let has_request = read(turn.receipt[0], &mut 0, 1) == 1;
        close(turn.receipt[0]);
        has_request
    }
}

unsafe extern "C" fn run(turn: *const c_void) -> c_int {
    const CANNOT_START: c_int = 126;
    let (mut args, mut env) = ([null_mut(); MAX_STRINGS + 1], [null_mut(); MAX_STRINGS + 1]);
    // SAFETY: `take_turn` passes a `Turn`. The lists last as long as the process.
    unsafe {
        let turn = &*turn.cast::<Turn>();
        let (Some([args_bytes, env_bytes, _]), Some(main)) = (take_request(turn), MAIN) else {
            _exit(CANNOT_START)
        };
        let count = list_strings(turn.args, args_bytes, &mut args);
        list_strings(turn.env, env_bytes, &mut env);
        environ = env.as_ptr();
        exit(main(count, args.as_ptr(), env.as_ptr()))
    }
}

/// Sends this process's id, waits for the request, and leaves only its streams open.
unsafe fn take_request(turn: &Turn) -> Option<Lengths> {
    let (mut lengths, mut streams) = (Lengths::default(), Streams::default());
    let mut directory = [0; PATH_BYTES];
    let mut buffer = Buffer { start: (&raw mut lengths).cast(), length: size_of::<Lengths>() };
    let mut message = Message {
        name: null_mut(),
        name_length: 0,
        buffers: &raw mut buffer,
        buffer_count: 1,
        control: Buffer { start: (&raw mut streams).cast(), length: size_of::<Streams>() },
        flags: 0,
    };
    let id = getpid().to_ne_bytes();
    // SAFETY: each buffer has the length that is given with it.
    unsafe {
        write(SOCKET, id.as_ptr(), id.len());
        let received = recvmsg(SOCKET, &raw mut message, MSG_WAITALL);
        (received == buffer.length as isize && streams.length == Streams::LENGTH).then_some(())?;
        turn.args.write_bytes(0, TITLE.len());
        let rooms = [ROOM_BYTES, ROOM_BYTES, PATH_BYTES];
        let places = [turn.args, turn.env, directory.as_mut_ptr()];
        for ((place, room), length) in places.into_iter().zip(rooms).zip(lengths) {
            (length < room && recv(SOCKET, place, length, MSG_WAITALL) == length as isize)
                .then_some(())?;
        }
        write(turn.receipt[1], &0, 1);
        for (target, source) in (0..).zip(streams.descriptors) {
            (dup2(source, target) == target).then_some(())?;
        }
        for descriptor in streams.descriptors.into_iter().chain(turn.receipt).chain([SOCKET]) {
            close(descriptor);
        }
        (chdir(directory.as_ptr()) == 0).then_some(lengths)
    }
}

/// Returns how many there are.
unsafe fn list_strings(start: *mut c_char, bytes: usize, list: &mut [*mut c_char]) -> c_int {
    let (mut offset, mut count) = (0, 0);
    for entry in list.iter_mut().take(MAX_STRINGS) {
        if offset < bytes {
            // SAFETY: the bytes are followed by a null.
            unsafe {
                *entry = start.add(offset);
                offset += strlen(*entry) + 1;
            }
            count += 1;
        }
    }
    count
}

#[cfg(preloaded)]
#[panic_handler]
fn leave(_: &core::panic::PanicInfo) -> ! {
    _exit(1)
}
