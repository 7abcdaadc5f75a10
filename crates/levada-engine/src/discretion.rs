//! Keeps what steps with secrets make out of the journal.

use anyhow::Result;
use levada_model::{Content, Place, Plan, Report};
use levada_store::Store;

/// The journal holds the shortest documents itself, and one of those may be a secret. All of the
/// step's are moved, since only its worker may know the secret's value.
pub fn store_short_outputs(plan: &Plan, store: &Store, report: &mut Report) -> Result<()> {
    if plan[report.task.step].settings.secrets.is_empty() {
        return Ok(());
    }
    let stored = |file: &Content| match &file.place {
        Place::Inline(bytes) if !bytes.is_empty() => {
            store.put_packed(bytes.to_vec()).map(|packed| file.moved(packed.place))
        }
        _ => Ok(file.clone()),
    };
    for output in report.attempts.iter_mut().flat_map(|it| it.result.iter_mut().flatten()) {
        output.content = output.content.map_files(stored)?;
    }
    Ok(())
}
