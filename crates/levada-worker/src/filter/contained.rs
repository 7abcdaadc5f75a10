//! Filters in containers.
//!
//! Docker hands a container no descriptors beyond the standard three, and copies those late and
//! out of order. So the protocol and the log go through named pipes in the process's folder.

use super::host::WORK;
use crate::container::{Image, Mount, Request};
use crate::environment::Variables;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

pub const REQUESTS: &str = "requests";
pub const REPLIES: &str = "replies";
pub const PRINTS: &str = "prints";
/// The status with which it ends if the image lacks the program.
pub const NOT_FOUND: i32 = 127;
/// By hand, the first two are plain files, and there is no third.
const START: &str = r#"[ "$HOME" = / ] && export HOME=/tmp
command -v "$1" >/dev/null || { echo "the image has no \`$1\` on its PATH" >&2; exit 127; }
[ -p ../prints ] && exec 5<../prints >../prints 2>&1
exec "$@" </dev/null 3<../requests 4>>../replies"#;

pub struct Contained {
    pub image: Image,
    /// What its processes can read of this machine, under the same paths.
    pub shown: Vec<PathBuf>,
}

impl Contained {
    /// Whatever else a filter uses is part of the image.
    pub fn shows(&self, path: &Path) -> bool {
        self.shown.iter().any(|shown| path.starts_with(shown))
    }

    /// `folder` is the process's own.
    pub fn with_request<T>(
        &self,
        command: &[OsString],
        folder: &Path,
        variables: &Variables,
        gpus: &[String],
        act: impl FnOnce(&Request) -> T,
    ) -> T {
        let shown = self.shown.iter().map(|path| Mount::read_only(path, path));
        act(&Request {
            command: &[&["/bin/sh", "-c", START, "sh"].map(OsString::from), command].concat(),
            uses_entrypoint: false,
            mounts: &Vec::from_iter(shown.chain([Mount::writable(folder, folder)])),
            folder: &folder.join(WORK),
            variables,
            has_network: true,
            gpus,
        })
    }
}
