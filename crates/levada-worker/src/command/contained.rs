//! What a command's container is asked to do.

use super::Command;
use super::stage::INPUTS;
use crate::container::{Mount, Request};
use crate::environment::Variables;
use std::path::Path;

/// Where the step's part of `bin/` appears.
const BIN: &str = "/.levada/bin";
/// A shell without `pipefail` would hide a failure in a pipeline. `/` is the home of a user whom
/// the image does not know.
const START: &str = r#"[ -d "$1" ] && export PATH="$1:$PATH"
[ "$HOME" = / ] && export HOME=/tmp
[ -n "$3" ] && export LEVADA_CHECKPOINT="$3"
command -v bash >/dev/null && exec bash --norc -euo pipefail -c -- "$2"
(set -o pipefail) 2>/dev/null && exec /bin/sh -euo pipefail -c -- "$2"
echo 'the image has no bash, and its sh lacks `pipefail`; add bash to the image' >&2
exit 127"#;

impl Command {
    /// The folder `work` keeps its path, so that links made in it hold outside.
    pub(super) fn with_request<T>(
        &self,
        work: &Path,
        bin: Option<&Path>,
        variables: &Variables,
        gpus: &[String],
        act: impl FnOnce(&Request) -> T,
    ) -> T {
        let inputs = Some(work.join(INPUTS)).filter(|inputs| inputs.is_dir());
        let mut mounts = vec![Mount::writable(work, work)];
        mounts.extend(inputs.map(|inputs| Mount::read_only(&inputs, &inputs)));
        mounts.extend(bin.map(|bin| Mount::read_only(bin, BIN)));
        let desk = self.desk(work);
        mounts.extend(desk.iter().map(|desk| Mount::writable(&desk.root, &desk.root)));
        let mut command =
            Vec::from(["/bin/sh", "-c", START, "sh", BIN, &self.shell_text()].map(Into::into));
        command.extend(desk.map(|desk| desk.directory.into_os_string()));
        act(&Request {
            command: &command,
            uses_entrypoint: false,
            mounts: &mounts,
            folder: work,
            variables,
            has_network: true,
            gpus,
        })
    }
}
