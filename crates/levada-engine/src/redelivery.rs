//! Writing the results of a run that has ended, in any folder.

use crate::results::Delivery;
use crate::{Home, ResultChanges};
use anyhow::{Context, Result, ensure};
use levada_model::record::{RunId, RunStatus};
use std::path::Path;
use std::sync::Arc;

/// They go to `results/` in the empty folder `project`. No journal learns of these files.
pub fn write_results_again(home: &Home, id: RunId, project: &Path) -> Result<ResultChanges> {
    let no_such = || format!("there is no run {}", id.0);
    let journal = home.journal()?.with_context(no_such)?;
    let (mut run, progress) = journal.run(id)?.zip(journal.progress(id)?).with_context(no_such)?;
    ensure!(progress.status == RunStatus::Done, "run {} has not succeeded", id.0);
    let documents = |output: &levada_model::plan::Deliverable| {
        Ok(journal.documents(&run, output.stream)?.into_iter().map(Arc::new).collect())
    };
    let delivered = run.plan.outputs.iter().map(documents).collect::<Result<_>>()?;

    run.plan.file = project.join("levada.yaml");
    run.plan.leaves_results = false;
    let apart = Home::at(project, &Default::default())?;
    let (plan, store, journal) = (&run.plan, &home.store(), &apart.journal_to_write()?);
    let mut changes = ResultChanges { folder: crate::results::folder(plan), ..Default::default() };
    let delivery = Delivery { plan, home: &apart, store, journal, is_final: true };
    delivery.write(delivered, |_| true, &mut changes)?;
    Ok(changes)
}
