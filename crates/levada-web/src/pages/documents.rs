//! A stream's documents, and the lineage of one of them.

use super::activations::ActivationDetail;
use super::shapes::{ActivationInfo, DocumentInfo, SAMPLE};
use super::{Visit, search, stretch};
use crate::{App, Caller, Json, Path, Query, Result};
use axum::extract::State;
use levada_inspect::index::Users;
use levada_inspect::lineage::{self, Found, Gather, Origin};
use levada_inspect::text;
use levada_model::Key;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Wanted {
    stream: String,
    /// Terms that must all be met: a part of the key or of a meta value, or a test such as
    /// `site=a` or `depth>3`. Double quotes hold a term together.
    q: Option<String>,
    /// Each key's last by default.
    round: Option<u32>,
    offset: Option<usize>,
    /// 100 by default, and at most 1,000.
    limit: Option<usize>,
}

#[derive(Serialize, ToSchema)]
pub struct DocumentList {
    total: usize,
    items: Vec<DocumentInfo>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Which {
    pub stream: String,
    key: Option<String>,
    /// The key's last by default.
    round: Option<u32>,
}

#[derive(Serialize, ToSchema)]
pub struct LineageInfo {
    document: DocumentInfo,
    /// For an input, where it was read.
    source: Option<String>,
    made_by: Option<ActivationDetail>,
    /// What it was called before it was handed to or from an inner workflow.
    alias_of: Option<DocumentInfo>,
    used_by: Vec<StepUses>,
    /// What it was called afterwards.
    aliases: Vec<DocumentInfo>,
}

#[derive(Serialize, ToSchema)]
struct StepUses {
    step: String,
    count: usize,
    /// The first few.
    activations: Vec<ActivationInfo>,
}

/// List or search the documents of a stream, in key order
#[utoipa::path(get, path = "/api/runs/{run}/documents", tag = "inspection",
    params(("run" = u32, Path), Wanted), responses((status = OK, body = DocumentList)))]
pub async fn list_documents(
    State(app): State<App>,
    caller: Caller,
    Path(run): Path<u32>,
    Query(Wanted { stream, q, round, offset, limit }): Query<Wanted>,
) -> Result<Json<DocumentList>> {
    let (search, stretch) = (search(q.as_deref())?, stretch(offset, limit)?);
    app.visit(&caller, run, move |visit| {
        let all = Gather { stream: visit.stream(&stream)?, round, under: Key::default() };
        let listing = visit.browser.documents(&all, &search, stretch)?;
        let items = listing.items.iter().map(|it| visit.document_info(&it.document)).collect();
        Ok(DocumentList { total: listing.total, items })
    })
    .await
}

/// What a document was made from, and what was made from it
#[utoipa::path(get, path = "/api/runs/{run}/lineage", tag = "inspection",
    params(("run" = u32, Path), Which), responses((status = OK, body = LineageInfo)))]
pub async fn document_lineage(
    State(app): State<App>,
    caller: Caller,
    Path(run): Path<u32>,
    Query(which): Query<Which>,
) -> Result<Json<LineageInfo>> {
    app.visit(&caller, run, move |visit| visit.lineage(&visit.find(&which)?)).await
}

impl Visit<'_> {
    pub(super) fn find(&self, Which { stream, key, round }: &Which) -> Result<Found> {
        let key = Key::new(key.as_deref().unwrap_or_default());
        let found = self.browser.document(self.stream(stream)?, &key, *round)?;
        found.ok_or_else(|| self.lacks(&format!("document {}", text::keyed(stream, &key))))
    }

    fn lineage(&self, Found { document, origin }: &Found) -> Result<LineageInfo> {
        let Users { activations, aliases } = self.browser.users(document, SAMPLE)?;
        let mut info = LineageInfo {
            document: self.document_info(document),
            source: None,
            made_by: None,
            alias_of: None,
            used_by: Vec::new(),
            aliases: aliases.iter().map(|alias| self.document_info(alias)).collect(),
        };
        match origin {
            Origin::Input if self.summary.import.is_some() => {}
            Origin::Input => info.source = lineage::source(self.plan(), document),
            Origin::Made(step, entry) => info.made_by = Some(self.activation_detail(*step, entry)?),
            Origin::Alias(id) => {
                let earlier = self.browser.document(id.stream, &id.key, Some(id.round))?;
                info.alias_of = earlier.map(|earlier| self.document_info(&earlier.document));
            }
        }
        for (step, listing) in activations {
            let each = listing.items.iter().map(|entry| self.activation_info(step, entry, false));
            let (step, count) = (self.plan()[step].name.clone(), listing.total);
            info.used_by.push(StepUses { step, count, activations: each.collect::<Result<_>>()? });
        }
        Ok(info)
    }
}
