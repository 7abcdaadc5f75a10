//! What is in a document: as it is, as a preview, or as a picture.

use super::documents::Which;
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
pub struct Part {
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
pub(super) struct Subject {
    name: String,
    content: Content,
    store: Store,
}

impl Subject {
    async fn in_run(
        app: &App,
        caller: &Caller,
        run: u32,
        which: Which,
        part: Part,
    ) -> Result<Self> {
        let found = app.visit(caller, run, move |visit| {
            if visit.summary.import.is_some() {
                return Err(Error::not_found("a run that was imported has no bytes"));
            }
            let found = visit.find(&which)?;
            Ok((which.stream, Arc::unwrap_or_clone(found.document)))
        });
        Self::of(app, found.await?.0, part)
    }

    pub(super) fn of(app: &App, (name, document): (String, Document), part: Part) -> Result<Self> {
        let (name, store) = (document.key.to_path(&name, &document.extension), app.home.store());
        let content = document.content;
        let Some(path) = part.path else { return Ok(Self { name, content, store }) };
        let entries = if let Place::Tree(entries) = &content.place { &entries[..] } else { &[] };
        let file = entries.iter().find(|entry| entry.path == path).and_then(|it| it.file.clone());
        let content = file.ok_or_else(|| Error::not_found("the document has no such file"))?;
        Ok(Self { name: path, content, store })
    }

    pub(super) async fn preview(self) -> Result<Json<Preview>> {
        blocking(move || {
            Ok(Json(match &self.content.place {
                Place::Tree(entries) => preview::of_directory(entries),
                _ => preview::of_file(&self.name, &self.open()?)?,
            }))
        })
        .await
    }

    pub(super) async fn picture(self, Scale { side }: Scale) -> Result<Response> {
        let side = side.unwrap_or(MOST_SIDE).clamp(1, MOST_SIDE);
        blocking(move || {
            let stored = self.open()?;
            match Picture::of(&self.name, &stored)? {
                Some(Picture::Native(extension)) => Ok(self.send(&format!("picture.{extension}"))),
                Some(Picture::Array(array)) => {
                    Ok(data::file("picture.png", array.png(&stored, side)?))
                }
                None => Err(Error::not_found("the document is not a picture")),
            }
        })
        .await
    }

    pub(super) async fn content(self) -> Result<Response> {
        blocking(move || {
            self.open()?;
            let name = self.name.clone();
            Ok(self.send(&name))
        })
        .await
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
    params(("run" = u32, Path), Which, Part),
    responses((status = OK, body = Preview)))]
pub async fn document_preview(
    State(app): State<App>,
    caller: Caller,
    Path(run): Path<u32>,
    Query(which): Query<Which>,
    Query(part): Query<Part>,
) -> Result<Json<Preview>> {
    Subject::in_run(&app, &caller, run, which, part).await?.preview().await
}

/// An image as it is, or a NumPy array as a PNG
#[utoipa::path(get, path = "/api/runs/{run}/picture", tag = "inspection",
    params(("run" = u32, Path), Which, Part, Scale),
    responses((status = OK, description = "The picture", content_type = "image/*")))]
pub async fn document_picture(
    State(app): State<App>,
    caller: Caller,
    Path(run): Path<u32>,
    Query(which): Query<Which>,
    Query(part): Query<Part>,
    Query(scale): Query<Scale>,
) -> Result<Response> {
    Subject::in_run(&app, &caller, run, which, part).await?.picture(scale).await
}

/// A document's bytes
#[utoipa::path(get, path = "/api/runs/{run}/content", tag = "inspection",
    params(("run" = u32, Path), Which, Part),
    responses((status = OK, description = "The bytes", content_type = "*/*")))]
pub async fn document_content(
    State(app): State<App>,
    caller: Caller,
    Path(run): Path<u32>,
    Query(which): Query<Which>,
    Query(part): Query<Part>,
) -> Result<Response> {
    Subject::in_run(&app, &caller, run, which, part).await?.content().await
}
