//! Fails a step that looked for a file which its copy of the project lacks, since it may have taken
//! the file's absence for an answer.

use levada_model::Fact;
use levada_model::plan::Step;
use levada_model::record::{Attempt, Failure};
use std::path::{Path, PathBuf};

pub fn refuse_if_missed(step: &Step, observed: &[Fact], attempts: &mut [Attempt]) {
    let Some(path) = observed.iter().find_map(|fact| missed(step, fact)) else { return };
    let name = path.strip_prefix(&step.dir).unwrap_or(path).display();
    for attempt in attempts {
        attempt.result = Err(Failure::invalid(format!(
            "the step looks for `{name}`, which is hidden, large or an input, and so was not sent \
             to this machine\nhint: list it under the step's `files:`"
        )));
    }
}

fn missed<'a>(step: &'a Step, fact: &Fact) -> Option<&'a PathBuf> {
    let unshipped = &step.surroundings.unshipped;
    let (kind, name) = fact.name.split_once(' ').filter(|_| !unshipped.is_empty())?;
    if !matches!(kind, "file" | "path" | "size" | "time" | "folder" | "tree") {
        return None;
    }
    let path = levada_model::paths::plain(&step.dir.join(name));
    let covering = path.ancestors().find_map(|folder| unshipped.get_key_value(folder));
    // Part of a folder may have been sent after all.
    let covering = covering.filter(|_| !path.exists() || matches!(kind, "folder" | "tree"));
    let mut below =
        unshipped.range(path.clone()..).take_while(|(inner, _)| inner.starts_with(&path));
    let is_listed =
        |inner: &Path| kind == "tree" || (kind == "folder" && inner.parent() == Some(&path));
    covering.or_else(|| below.find(|(inner, shows)| **shows && is_listed(inner))).map(|it| it.0)
}
