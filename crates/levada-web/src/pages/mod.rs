//! The web page, and the endpoints that show one run. The page is the plain modules in `assets/`.

mod activations;
mod assets;
mod bytes;
mod documents;
mod graph;
mod history;
mod overview;
mod preview;
mod risk;
mod shapes;
mod task_bytes;
mod timeline;
mod workers;

pub use assets::assets;

use crate::app::Lane;
use crate::caller::no_such_run;
use crate::{App, Caller, Error, Json, Result};
use levada_engine::Home;
use levada_inspect::index::{Browser, Search, Stretch};
use levada_inspect::text;
use levada_journal::RunSummary;
use levada_model::{Plan, StepId, StreamId};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

/// The memory for the indexes of runs.
pub const INDEX_BYTES: usize = 256 << 20;
const MOST_LISTED: usize = 1000;

pub fn endpoints() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(overview::run_overview))
        .routes(routes!(graph::run_graph))
        .routes(routes!(risk::run_risk))
        .routes(routes!(timeline::run_timeline))
        .routes(routes!(activations::list_activations))
        .routes(routes!(activations::show_activation))
        .routes(routes!(documents::list_documents))
        .routes(routes!(documents::document_lineage))
        .routes(routes!(bytes::document_preview))
        .routes(routes!(bytes::document_picture))
        .routes(routes!(bytes::document_content))
        .routes(routes!(task_bytes::task_preview))
        .routes(routes!(task_bytes::task_picture))
        .routes(routes!(task_bytes::task_content))
        .routes(routes!(history::list_history))
        .routes(routes!(workers::list_workers))
}

/// A run that the caller may read.
struct Visit<'a> {
    browser: Browser<'a>,
    home: &'a Home,
    summary: RunSummary,
}

impl App {
    async fn visit<T: Send + 'static>(
        &self,
        caller: &Caller,
        run: u32,
        work: impl FnOnce(&Visit) -> Result<T> + Send + 'static,
    ) -> Result<Json<T>> {
        let app = self.clone();
        let visit = self.run_in(Lane::Inspection, caller, run, move |journal, home, run| {
            let summary = home.summary(journal, run.id)?.ok_or_else(|| no_such_run(run.id))?;
            let browser = Browser { journal, run: &run, indexes: &app.indexes };
            work(&Visit { browser, home, summary })
        });
        visit.await.map(Json)
    }
}

impl Visit<'_> {
    fn plan(&self) -> &Plan {
        &self.browser.run.plan
    }

    fn step(&self, name: &str) -> Result<StepId> {
        self.plan().step_named(name).ok_or_else(|| self.lacks(&format!("step `{name}`")))
    }

    fn stream(&self, name: &str) -> Result<StreamId> {
        self.plan().stream_named(name).ok_or_else(|| self.lacks(&format!("stream `{name}`")))
    }

    fn lacks(&self, what: &str) -> Error {
        Error::not_found(format!("run {} has no {}", self.summary.id.0, text::line(what)))
    }
}

fn stretch(offset: Option<usize>, limit: Option<usize>) -> Result<Stretch> {
    match limit.unwrap_or(100) {
        limit @ ..=MOST_LISTED => Ok(Stretch { offset: offset.unwrap_or(0), limit }),
        _ => Err(Error::invalid(format!("`limit` is at most {MOST_LISTED}"))),
    }
}

fn search(text: Option<&str>) -> Result<Search> {
    Search::parse(text.unwrap_or_default()).map_err(Error::invalid)
}
