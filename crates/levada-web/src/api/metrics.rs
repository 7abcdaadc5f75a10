//! Prometheus metrics.

use crate::app::Lane;
use crate::{App, Caller, Result};
use axum::extract::State;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use levada_journal::tasks::TaskFilter;
use levada_journal::{Journal, Right};
use std::collections::BTreeSet;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

pub fn endpoints() -> OpenApiRouter<App> {
    OpenApiRouter::new().routes(routes!(metrics))
}

/// No label holds a user's text, so none needs escaping.
#[derive(Default)]
struct Report(String);

impl Report {
    fn add<L: std::fmt::Display>(
        &mut self,
        (name, label, help): (&str, &str, &str),
        samples: impl IntoIterator<Item = (L, u64)>,
    ) {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        self.0 += &format!("# HELP levada_{name} {help}\n# TYPE levada_{name} {kind}\n");
        for (value, number) in samples {
            let labels =
                if label.is_empty() { "".into() } else { format!("{{{label}=\"{value}\"}}") };
            self.0 += &format!("levada_{name}{labels} {number}\n");
        }
    }

    fn add_work(&mut self, journal: &Journal) -> Result<()> {
        let runs = journal.count_submissions()?;
        self.add(
            ("runs", "state", "Runs that were given to the servers and have not ended."),
            [("held", runs.held), ("queued", runs.queued), ("waiting", runs.waiting)],
        );
        let for_people = journal.count_tasks(&TaskFilter::default())?;
        let all =
            journal.count_tasks(&TaskFilter { includes_waits: true, ..Default::default() })?;
        self.add(
            ("open_tasks", "kind", "Tasks for people, and awaited events and timers."),
            [("ask", for_people), ("wait", all.saturating_sub(for_people))],
        );
        let (mut tallies, mut workers) = (Vec::new(), BTreeSet::new());
        for held in journal.submissions()? {
            if let Some(progress) = journal.progress(held.run)? {
                tallies.extend(progress.tallies);
                workers.extend(progress.workers);
            }
        }
        let all = levada_inspect::fate::total(&tallies);
        self.add(
            ("activations", "state", "Activations of the runs that servers hold now."),
            [
                ("queued", all.queued),
                ("running", all.running),
                ("waiting", all.waiting),
                ("executed", all.executed),
                ("reused", all.reused),
                ("skipped", all.skipped),
                ("failed", all.failed),
                ("blocked", all.blocked),
            ],
        );
        self.add(("workers", "", "Workers at work for those runs."), [("", workers.len() as u64)]);
        Ok(())
    }
}

/// Metrics in the text format of Prometheus
#[utoipa::path(get, path = "/metrics", tag = "runs",
    responses((status = OK, content_type = "text/plain")))]
async fn metrics(State(app): State<App>, caller: Caller) -> Result<Response> {
    caller.require(Right::Read)?;
    let report = app.journal_in(Lane::Inspection, |journal, _| {
        let mut report = Report::default();
        report.add_work(journal).map(|()| report)
    });
    let (mut report, servers) =
        (report.await?, app.desk(Lane::Quick, |desk| desk.servers()).await?);
    let up = servers.iter().filter(|server| server.is_alive).count() as u64;
    report.add(
        ("servers", "state", "Servers that share the journal."),
        [("up", up), ("silent", servers.len() as u64 - up)],
    );
    let responses = app.responses.lock().clone();
    report.add(("http_responses_total", "code", "Responses of this server."), responses);
    report
        .add(("build_info", "version", "This server's version."), [(env!("CARGO_PKG_VERSION"), 1)]);
    Ok(([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], report.0)
        .into_response())
}
