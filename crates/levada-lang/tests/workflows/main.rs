//! Compiles workflows that are written to a temporary folder.

mod mistakes;
mod plans;

use levada_lang::{Diagnostics, Overrides, compile};
use levada_model::Plan;
use std::path::PathBuf;

struct Project {
    dir: PathBuf,
    _guard: tempfile::TempDir,
}

impl Project {
    /// With an empty `f.py` beside the workflow.
    fn new(workflow: impl AsRef<[u8]>) -> Self {
        let guard = tempfile::tempdir().expect("a temporary folder");
        let dir = guard.path().canonicalize().expect("a temporary folder");
        Self { dir, _guard: guard }.with("levada.yaml", workflow).with("f.py", "")
    }

    fn with(self, name: &str, content: impl AsRef<[u8]>) -> Self {
        std::fs::write(self.dir.join(name), content).expect("a writable folder");
        self
    }

    fn compile(&self, overrides: &Overrides) -> Result<Plan, Diagnostics> {
        compile(&self.dir.join("levada.yaml"), overrides)
    }

    fn plan(&self) -> Plan {
        self.compile(&Overrides::default()).unwrap_or_else(|mistakes| panic!("{mistakes}"))
    }

    fn mistakes(&self, overrides: &Overrides) -> String {
        let mistakes = self.compile(overrides).expect_err("the workflow has a mistake");
        mistakes.to_string().replace(&format!("{}/", self.dir.display()), "") + "\n"
    }
}

fn pairs(pairs: &[(&str, &str)]) -> Vec<(String, String)> {
    pairs.iter().map(|&(name, value)| (name.into(), value.into())).collect()
}
