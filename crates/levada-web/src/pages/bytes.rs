//! What is in a document: as it is, as a preview, or as a picture.

use super::preview::{self, Picture, Preview, Stored};
use crate::app::blocking;
use crate::{App, Caller, Error, Json, Path, Query, Result, data};
use axum::extract::State;
use axum::response::Response;
use levada_model::{Content, Document, Place};
use levada_store::Store;
use serde::Deserialize;
use std::sync::Arc;
use utoipa::IntoParams;

/// The longer side of the picture of an array.
const MOST_SIDE: u32 = 2048;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Which {
    stream: Option<String>,
    key: Option<String>,
    /// The key's last by default.
    round: Option<u32>,
    /// In place of those three: one of the run's tasks, and a position among its documents.
    task: Option<i64>,
    index: Option<usize>,
    /// A file within a directory.
    path: Option<String>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Scale {
    /// For an array, the most pixels along a side: up to 2,048, the default.
    side: Option<u32>,
}

/// A document or a file of one, with a name whose extension says what it is.
struct Subject {
    name: String,
    content: Content,
    store: Store,
}

impl Subject {
    async fn find(app: &App, caller: &Caller, run: u32, which: Which) -> Result<Self> {
        let Which { stream, key, round, task, index, path } = which;
        let found = app.visit(caller, run, move |visit| {
            let (name, Document { key, extension, content, .. }) = match (stream, task) {
                _ if visit.summary.import.is_some() => {
                    return Err(Error::not_found("a run that was imported has no bytes"));
                }
                (Some(stream), None) => {
                    let found = visit.find(&stream, key, round)?;
                    (stream, Arc::unwrap_or_clone(found.document))
                }
                (None, Some(id)) => {
                    let task = visit.browser.journal.task(id)?.filter(|task| task.run.0 == run);
                    let mut shown = task.into_iter().flat_map(|task| task.matter.documents);
                    shown
                        .nth(index.unwrap_or(0))
                        .ok_or_else(|| visit.lacks("such task document"))?
                }
                _ => return Err(Error::invalid("give either `stream` or `task`")),
            };
            Ok((key.to_path(&name, &extension), content))
        });
        let (Json((name, content)), store) = (found.await?, app.home.store());
        let Some(path) = path else { return Ok(Self { name, content, store }) };
        let entries = if let Place::Tree(entries) = &content.place { &entries[..] } else { &[] };
        let file = entries.iter().find(|entry| entry.path == path).and_then(|it| it.file.clone());
        let content = file.ok_or_else(|| Error::not_found("the document has no such file"))?;
        Ok(Self { name: path, content, store })
    }

    fn open(&self) -> Result<Stored> {
        Stored::open(&self.store, &self.content).map_err(Error::not_found)
    }

    fn send(self, name: &str) -> Response {
        data::file(name, data::streamed(move |out| self.store.reader().copy_to(&self.content, out)))
    }
}

/// The start of a document as text or as a table, or word that it is a picture
#[utoipa::path(get, path = "/api/runs/{run}/preview", tag = "inspection",
    params(("run" = u32, Path), Which), responses((status = OK, body = Preview)))]
pub async fn document_preview(
    State(app): State<App>,
    caller: Caller,
    Path(run): Path<u32>,
    Query(which): Query<Which>,
) -> Result<Json<Preview>> {
    let subject = Subject::find(&app, &caller, run, which).await?;
    blocking(move || {
        Ok(Json(match &subject.content.place {
            Place::Tree(entries) => preview::of_directory(entries),
            _ => preview::of_file(&subject.name, &subject.open()?)?,
        }))
    })
    .await
}

/// An image as it is, or a NumPy array as a PNG
#[utoipa::path(get, path = "/api/runs/{run}/picture", tag = "inspection",
    params(("run" = u32, Path), Which, Scale),
    responses((status = OK, description = "The picture", content_type = "image/*")))]
pub async fn document_picture(
    State(app): State<App>,
    caller: Caller,
    Path(run): Path<u32>,
    Query(which): Query<Which>,
    Query(Scale { side }): Query<Scale>,
) -> Result<Response> {
    let subject = Subject::find(&app, &caller, run, which).await?;
    let side = side.unwrap_or(MOST_SIDE).clamp(1, MOST_SIDE);
    blocking(move || {
        let stored = subject.open()?;
        match Picture::of(&subject.name, &stored)? {
            Some(Picture::Native(extension)) => Ok(subject.send(&format!("picture.{extension}"))),
            Some(Picture::Array(array)) => Ok(data::file("picture.png", array.png(&stored, side)?)),
            None => Err(Error::not_found("the document is not a picture")),
        }
    })
    .await
}

/// A document's bytes
#[utoipa::path(get, path = "/api/runs/{run}/content", tag = "inspection",
    params(("run" = u32, Path), Which),
    responses((status = OK, description = "The bytes", content_type = "*/*")))]
pub async fn document_content(
    State(app): State<App>,
    caller: Caller,
    Path(run): Path<u32>,
    Query(which): Query<Which>,
) -> Result<Response> {
    let subject = Subject::find(&app, &caller, run, which).await?;
    blocking(move || {
        subject.open()?;
        let name = subject.name.clone();
        Ok(subject.send(&name))
    })
    .await
}
