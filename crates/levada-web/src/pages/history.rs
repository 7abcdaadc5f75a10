//! The attribute history, a branch at a time.

use super::stretch;
use crate::app::Lane;
use crate::{App, Caller, Json, Query, Result};
use axum::extract::State;
use levada_engine::history::Element;
use levada_journal::Right;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::collections::BTreeMap;
use utoipa::{IntoParams, ToSchema};

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Wanted {
    /// An element or a branch; all by default.
    under: Option<String>,
    offset: Option<usize>,
    /// 100 by default, and at most 1,000.
    limit: Option<usize>,
}

#[derive(Serialize, ToSchema)]
pub struct HistoryBranch {
    total: usize,
    /// The names that follow `under` in longer paths, each with its number of elements.
    branches: BTreeMap<String, usize>,
    /// As `levada history --json` has them.
    #[schema(value_type = Vec<Object>)]
    items: Vec<Value>,
}

/// List the elements of the attribute history, with their values
#[utoipa::path(get, path = "/api/history", tag = "inspection", params(Wanted),
    responses((status = OK, body = HistoryBranch)))]
pub async fn list_history(
    State(app): State<App>,
    caller: Caller,
    Query(Wanted { under, offset, limit }): Query<Wanted>,
) -> Result<Json<HistoryBranch>> {
    caller.require(Right::Read)?;
    let stretch = stretch(offset, limit)?;
    app.journal_in(Lane::Inspection, move |journal, _| {
        let under = under.as_deref().unwrap_or_default().trim_matches('/');
        let (elements, mut branches) = (journal.elements(under, "", 0)?, BTreeMap::new());
        let rests = elements.iter().filter_map(|element| element.path.strip_prefix(under));
        for (branch, _) in rests.filter_map(|rest| rest.trim_start_matches('/').split_once('/')) {
            *branches.entry(branch.to_owned()).or_default() += 1;
        }
        let total = elements.len();
        let shown = elements.into_iter().skip(stretch.offset).take(stretch.limit);
        let items = shown.map(|stored| Element::from(stored).json()).collect();
        Ok(Json(HistoryBranch { total, branches, items }))
    })
    .await
}
