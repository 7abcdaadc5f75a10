//! Listing runs, a page at a time, since a server can have very many.

use crate::db::{Row, values};
use crate::{Import, Journal, Progress};
use anyhow::Result;
use levada_model::record::{RunId, RunStatus};

#[derive(Clone, Debug)]
pub struct RunSummary {
    pub id: RunId,
    pub workflow: String,
    /// Tells workflows of one name apart, and stays the same when the project is moved. For a run
    /// that was started by name, `NAME@VERSION`.
    pub file: String,
    /// Microseconds since 1970.
    pub started: u64,
    pub progress: Progress,
    /// For a run with an open submission, the server that holds it; empty if none does.
    pub holder: Option<String>,
    /// For a run that was started by name.
    pub version: Option<u32>,
    /// For a run that came from another system's trace.
    pub import: Option<Import>,
}

impl RunSummary {
    /// A server has left it to wait for people, events or a time.
    pub fn is_unloaded(&self) -> bool {
        self.progress.status == RunStatus::Waiting && self.holder.as_deref() == Some("")
    }
}

#[derive(Clone, Copy)]
pub struct RunQuery<'a> {
    pub before: Option<RunId>,
    pub workflow: Option<&'a str>,
    /// Only the runs in which this user has a task, as for [`Journal::has_task_in`].
    pub reviewer: Option<&'a str>,
    /// Whether imported runs are listed too.
    pub imports: bool,
    pub limit: u32,
}

impl Default for RunQuery<'_> {
    fn default() -> Self {
        Self { before: None, workflow: None, reviewer: None, imports: false, limit: u32::MAX }
    }
}

const SUMMARIES: &str = "SELECT id, workflow, file, started, progress,
        CASE WHEN is_open = 1 THEN coalesce(holder, '') END, coalesce(version, 0), import
    FROM runs JOIN progress ON progress.run = id LEFT JOIN submissions ON submissions.run = id
        LEFT JOIN imports ON imports.run = id";

/// Most searches end among the latest few.
const FIRST_PAGE: u32 = 4;
const LARGEST_PAGE: u32 = 256;

fn summary(row: Row) -> Result<RunSummary> {
    Ok(RunSummary {
        id: RunId(row.int(0)?),
        workflow: row.text(1)?.to_owned(),
        file: row.text(2)?.to_owned(),
        started: row.int(3)?,
        progress: row.json(4)?,
        holder: row.optional_text(5)?.map(str::to_owned),
        version: Some(row.int(6)?).filter(|&version| version > 0),
        import: row.optional_text(7)?.map(serde_json::from_str).transpose()?,
    })
}

impl Journal {
    pub fn summary(&self, run: RunId) -> Result<Option<RunSummary>> {
        self.db.one(&format!("{SUMMARIES} WHERE id = ?1"), &values![run], summary)
    }

    /// Newest first.
    pub fn latest_runs(&self, query: &RunQuery) -> Result<Vec<RunSummary>> {
        let of_workflow = if query.workflow.is_some() { "workflow = ?4" } else { "?4 IS NULL" };
        let of_reviewer = match query.reviewer {
            Some(_) => format!("id IN ({})", crate::tasks::runs_with_a_task("?5", "?6")),
            None => "?5 IS NULL AND ?6 > 0".to_owned(),
        };
        let sql = format!(
            "{SUMMARIES} WHERE id < ?1 AND (?2 = 1 OR import IS NULL) AND {of_workflow}
                AND {of_reviewer}
            ORDER BY id DESC LIMIT ?3"
        );
        let before = query.before.unwrap_or(RunId(u32::MAX));
        let RunQuery { imports, limit, workflow, reviewer, .. } = *query;
        let now = crate::now();
        self.db.all(&sql, &values![before, imports, limit, workflow, reviewer, now], summary)
    }

    /// Those of a workflow's latest runs in which something failed, newest first.
    pub fn troubled_runs(&self, workflow: &str, latest: u32) -> Result<Vec<RunSummary>> {
        let sql = format!(
            "{SUMMARIES} WHERE id IN (SELECT id FROM runs WHERE workflow = ?1 ORDER BY id DESC LIMIT ?2)
            AND import IS NULL AND progress.progress NOT LIKE '%\"problems\":[]%' ORDER BY id DESC"
        );
        self.db.all(&sql, &values![workflow, latest], summary)
    }

    /// The latest runs, read only as far as they are asked for.
    pub fn runs_back<'a>(
        &'a self,
        query: RunQuery<'a>,
    ) -> impl Iterator<Item = Result<RunSummary>> + 'a {
        let mut next = Some(RunQuery { limit: FIRST_PAGE, ..query });
        let pages = std::iter::from_fn(move || {
            let query = next.take()?;
            Some(match self.latest_runs(&query) {
                Ok(page) => {
                    let last = page.get(query.limit as usize - 1);
                    let limit = (query.limit * 4).min(LARGEST_PAGE);
                    next = last.map(|last| RunQuery { before: Some(last.id), limit, ..query });
                    page.into_iter().map(Ok).collect()
                }
                Err(error) => vec![Err(error)],
            })
        });
        pages.flatten().take(query.limit as usize)
    }

    /// All that Levada ran, newest first.
    pub fn runs(&self) -> Result<Vec<RunSummary>> {
        self.runs_back(RunQuery::default()).collect()
    }

    /// The latest import first.
    pub fn imported_runs(&self) -> Result<Vec<RunSummary>> {
        let sql = format!("{SUMMARIES} WHERE id IN (SELECT run FROM imports) ORDER BY id DESC");
        self.db.all(&sql, &[], summary)
    }

    /// Whether `levada run` made it, and has made none since.
    pub fn is_latest_local_run(&self, run: RunId) -> Result<bool> {
        let sql = "SELECT id FROM runs WHERE id >= ?1
            AND NOT EXISTS (SELECT 1 FROM submissions WHERE run = id)
            AND NOT EXISTS (SELECT 1 FROM imports WHERE run = id) ORDER BY id LIMIT 2";
        Ok(self.db.all(sql, &values![run], |row| row.int(0).map(RunId))? == [run])
    }
}
