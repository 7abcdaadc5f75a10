//! An input that is what a step of an earlier run stored.

use crate::Home;
use anyhow::{Result, anyhow, bail};
use levada_journal::RunQuery;
use levada_model::expr::{Expr, Scope};
use levada_model::plan::{Input, Params, Producer};
use levada_model::record::RunStatus;
use levada_model::{Document, StreamId};

/// From the latest run of that workflow that succeeded and completed the stream.
pub fn documents(
    home: &Home,
    workflow: &str,
    name: &str,
    filter: Option<&Expr>,
    input: &Input,
    params: &Params,
) -> Result<Vec<Document>> {
    let Some(all) = latest(home, workflow, name)? else {
        if input.optional {
            return Ok(Vec::new());
        }
        bail!(
            "{} has no successful run of a workflow `{workflow}` with a stream `{name}`\n\
             run that workflow first, with the same home; `levada runs` lists those there are",
            home.root().display()
        );
    };
    let store = home.store();
    let mut chosen = Vec::new();
    for document in all {
        let scope = Scope { key: &document.key, meta: &document.meta, params, input: &|_| None };
        let wanted = filter.map_or(Ok(true), |filter| filter.holds(&scope));
        if wanted.map_err(|why| anyhow!("`where`, for the key `{}`: {why}", document.key))? {
            if !store.has(&document.content) {
                bail!(
                    "`{workflow}/{name}` no longer has the bytes of `{}`\n\
                     run `{workflow}` again with `--force` for that step, and without `keep: needed`",
                    document.key
                );
            }
            chosen.push(Document { stream: input.stream, round: 0, ..document });
        }
    }
    Ok(chosen)
}

fn latest(home: &Home, workflow: &str, name: &str) -> Result<Option<Vec<Document>>> {
    let Some(journal) = home.journal()? else { return Ok(None) };
    for summary in journal.runs_back(RunQuery { workflow: Some(workflow), ..RunQuery::default() }) {
        let summary = summary?;
        if summary.progress.status != RunStatus::Done {
            continue;
        }
        let Some(run) = journal.run(summary.id)?.filter(|run| run.plan.sample.is_none()) else {
            continue;
        };
        let is_complete = |stream: &StreamId| match run.plan[*stream].producer {
            Producer::Step { step, .. } | Producer::Caller { step, .. } => {
                summary.progress.tallies[step.index()].complete
            }
            Producer::Input(_) => true,
        };
        if let Some(stream) = run.plan.stream_named(name).filter(is_complete) {
            return journal.documents(&run, stream).map(Some);
        }
    }
    Ok(None)
}
