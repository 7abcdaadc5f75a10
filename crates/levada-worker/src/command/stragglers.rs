//! Processes that are still writing when their command ends. To kill them would cut an output short.

use super::{Command, META_FILE, Monitor, Stop};
use crate::slot::Slot;
use levada_model::plan::Collected;
use levada_sys::Child;
use std::cell::LazyCell;
use std::path::Path;
use std::time::{Duration, Instant};

/// Enough for one that was about to end. A server would never.
const GRACE: Duration = Duration::from_secs(2);
const BETWEEN_LOOKS: Duration = Duration::from_millis(5);

impl Command {
    pub(super) fn collects_files(&self) -> bool {
        self.out.iter().any(|part| part.what != Collected::Stdout)
    }

    /// Tells the files that are outputs in `root` by now, or lie in one.
    pub(super) fn outputs_so_far(&self, root: &Path) -> impl Fn(&Path) -> bool + use<> {
        let mut outputs = vec![root.join(META_FILE)];
        for part in &self.out {
            match &part.what {
                Collected::Stdout => {}
                Collected::Path(path) | Collected::Rows { path, .. } => {
                    outputs.push(root.join(path))
                }
                Collected::Matches(pattern) => {
                    let found = levada_inputs::find_all(root, pattern, &[]).into_iter().flatten();
                    outputs.extend(found.map(|found| root.join(found.path)));
                }
            }
        }
        let outputs = Vec::from_iter(outputs.iter().flat_map(|path| path.canonicalize()));
        move |file| outputs.iter().any(|output| file.starts_with(output))
    }
}

impl Monitor<'_, '_> {
    /// Returns once nothing that the ended `leader` left has an output open. The rest is to be killed.
    pub fn await_writers<F: Fn(&Path) -> bool>(
        &mut self,
        leader: &Child,
        slot: &Slot,
        root: &Path,
        outputs: impl Fn() -> F,
    ) -> Result<(), Stop> {
        let began = Instant::now();
        let look = || {
            let is_output = LazyCell::new(&outputs);
            leader.find_writer(|file| is_output(file))
        };
        while let Some(writer) = look() {
            if began.elapsed() > GRACE {
                let (program, file) = (writer.program, writer.file);
                let file = file.strip_prefix(root).unwrap_or(&file).display();
                return Err(Stop::invalid(format!(
                    "the command ended while `{program}` was still writing {file}; \
                     `wait` for what it starts in the background, or `kill` it"
                )));
            }
            self.linger(slot, BETWEEN_LOOKS)?;
        }
        Ok(())
    }
}
