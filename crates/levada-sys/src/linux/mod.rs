mod asking;
mod child;
mod files;
mod load;
mod machine;
mod memory;
mod named_pipe;
mod poll;
mod preload;
mod reaper;
mod socket;
mod spawn;
mod strays;
mod warm;
mod writers;

pub use asking::ask_to_save;
pub use child::{Child, Exit, Group, Status, describe_signal};
pub use files::*;
pub use load::{CpuTime, used_memory_share};
pub use machine::{gpus, host_name, out_of_memory_kills, total_memory, user_name};
pub use memory::{Memory, keep_freed_buffers};
pub use named_pipe::{named_pipe, resize_pipe};
pub use poll::{Interest, poll, set_nonblocking};
pub use socket::socket_pair;
pub use spawn::Launch;
pub use warm::WarmStarts;
pub use writers::Writer;

use std::io;

/// The longest argument or `NAME=value` that a program can be given, with its closing null.
pub const MAX_ARGUMENT_BYTES: usize = 128 << 10;

fn check<T: Default + PartialOrd>(result: T) -> io::Result<T> {
    if result < T::default() { Err(io::Error::last_os_error()) } else { Ok(result) }
}

fn retry<T>(mut call: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    loop {
        match call() {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            result => return result,
        }
    }
}
