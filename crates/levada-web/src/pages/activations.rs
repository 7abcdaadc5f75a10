//! A step's activations, and what one of them took, printed and made.

use super::shapes::{ActivationInfo, DocumentInfo, LogEnd, SAMPLE};
use super::{Visit, search, stretch};
use crate::{App, Caller, Error, Json, Path, Query, Result};
use axum::extract::State;
use levada_inspect::index::{Search, Stretch};
use levada_inspect::keyword::keyword;
use levada_inspect::{lineage, text};
use levada_model::record::{Entry, Parents};
use levada_model::{Key, StepId};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

const STATES: [&str; 6] = ["executed", "reused", "rebuilt", "skipped", "failed", "blocked"];

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Wanted {
    step: String,
    /// `executed`, `reused`, `rebuilt`, `skipped`, `failed` or `blocked`.
    state: Option<String>,
    /// Words that must all be part of the key.
    q: Option<String>,
    /// Whether to give the end of each one's log.
    logs: Option<bool>,
    offset: Option<usize>,
    /// 100 by default, and at most 1,000.
    limit: Option<usize>,
}

#[derive(Serialize, ToSchema)]
pub struct ActivationList {
    total: usize,
    items: Vec<ActivationInfo>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Which {
    step: String,
    key: Option<String>,
    /// The key's last by default.
    round: Option<u32>,
}

#[derive(Serialize, ToSchema)]
pub struct ActivationDetail {
    #[serde(flatten)]
    info: ActivationInfo,
    inputs: Vec<InputInfo>,
}

#[derive(Serialize, ToSchema)]
struct InputInfo {
    name: String,
    /// `each`, `with`, `all` and so on.
    keyword: &'static str,
    count: usize,
    /// The first few.
    documents: Vec<DocumentInfo>,
}

/// List the activations of a step that have ended, in key order
#[utoipa::path(get, path = "/api/runs/{run}/activations", tag = "inspection",
    params(("run" = u32, Path), Wanted), responses((status = OK, body = ActivationList)))]
pub async fn list_activations(
    State(app): State<App>,
    caller: Caller,
    Path(run): Path<u32>,
    Query(wanted): Query<Wanted>,
) -> Result<Json<ActivationList>> {
    let (search, stretch) = (search(wanted.q.as_deref())?, stretch(wanted.offset, wanted.limit)?);
    if wanted.state.as_deref().is_some_and(|state| !STATES.contains(&state)) {
        return Err(Error::invalid(format!("`state` is one of {}", STATES.join(", "))));
    }
    app.visit(&caller, run, move |visit| {
        let step = visit.step(&wanted.step)?;
        let listing = visit.browser.activations(step, wanted.state.as_deref(), &search, stretch)?;
        let info = |entry| visit.activation_info(step, entry, wanted.logs == Some(true));
        let items = listing.items.iter().map(info).collect::<Result<_>>()?;
        Ok(ActivationList { total: listing.total, items })
    })
    .await
}

/// One activation, with its inputs, its log and its outputs
#[utoipa::path(get, path = "/api/runs/{run}/activation", tag = "inspection",
    params(("run" = u32, Path), Which), responses((status = OK, body = ActivationDetail)))]
pub async fn show_activation(
    State(app): State<App>,
    caller: Caller,
    Path(run): Path<u32>,
    Query(Which { step: name, key, round }): Query<Which>,
) -> Result<Json<ActivationDetail>> {
    app.visit(&caller, run, move |visit| {
        let (step, key) = (visit.step(&name)?, Key::new(key.unwrap_or_default()));
        let is_running = visit.summary.progress.running.contains(&(step, key.clone()));
        match visit.browser.activation(step, &key, round)? {
            Some(entry) if !(is_running && round.is_none() && entry.round > 0) => {
                visit.activation_detail(step, &entry)
            }
            _ if is_running => Ok(visit.under_way(step, &key)),
            _ => Err(visit.lacks(&format!("activation {}", text::keyed(&name, &key)))),
        }
    })
    .await
}

impl Visit<'_> {
    pub(super) fn activation_detail(
        &self,
        step: StepId,
        entry: &Entry,
    ) -> Result<ActivationDetail> {
        let inputs = (0..entry.parents.len()).map(|at| self.input_info(step, entry, at));
        let mut inputs: Vec<_> = inputs.collect::<Result<_>>()?;
        // An imported step has a binding for whatever any of its tasks read.
        inputs.retain(|input| input.count > 0 || self.summary.import.is_none());
        Ok(ActivationDetail { info: self.activation_info(step, entry, true)?, inputs })
    }

    fn input_info(&self, step: StepId, entry: &Entry, at: usize) -> Result<InputInfo> {
        let (browser, mut found) = (self.browser, Vec::new());
        let count = if let Parents::All(count) = entry.parents[at] {
            for gather in browser.gathers(step, entry, at)? {
                let rest = Stretch::first(SAMPLE - found.len());
                found.extend(browser.documents(&gather, &Search::default(), rest)?.items);
            }
            count as usize
        } else {
            let ids = lineage::listed(entry, at);
            for id in ids.iter().take(SAMPLE) {
                found.extend(browser.document(id.stream, &id.key, Some(id.round))?);
            }
            ids.len()
        };
        let binding = &self.plan()[step].bindings[at];
        let documents = found.iter().map(|found| self.document_info(&found.document)).collect();
        Ok(InputInfo {
            name: binding.name.clone(),
            keyword: keyword(&binding.mode),
            count,
            documents,
        })
    }

    /// Its log is here only if it runs on this machine.
    fn under_way(&self, step: StepId, key: &Key) -> ActivationDetail {
        let log = levada_worker::live_log_path(&self.home.live_logs(self.summary.id), step, key);
        let info = ActivationInfo {
            step: self.plan()[step].name.clone(),
            key: key.to_string(),
            state: "running",
            log: std::fs::read(log).ok().as_deref().map(LogEnd::of),
            ..ActivationInfo::default()
        };
        ActivationDetail { info, inputs: Vec::new() }
    }
}
