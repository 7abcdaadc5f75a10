//! Reading the bodies of requests, within limits of size and time.

use super::BODY_BYTES;
use crate::app::blocking;
use crate::{Error, Json, Result};
use axum::body::{Body, HttpBody};
use axum::extract::{FromRequest, Request};
use axum::http::{StatusCode, header};
use futures_util::StreamExt;
use levada_engine::Home;
use levada_inspect::text;
use levada_journal::Journal;
use levada_journal::tasks::{Attachment, MOST_ATTACHED_BYTES};
use levada_model::question::{Fields, Form, Kind};
use multer::{Field, Multipart};
use std::fs::File;
use std::io::{Seek, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

/// The longest pause within a body.
const PATIENCE: Duration = Duration::from_secs(30);
/// The parser of forms holds all that it has not yet found to be a field's bytes.
const UNPARSED_BYTES: usize = 8 << 20;

fn too_large(what: &str, limit: u64) -> Error {
    let message = format!("{what} is larger than {}", text::size(limit));
    Error::new(StatusCode::PAYLOAD_TOO_LARGE, message)
}

async fn in_time<T, E: std::fmt::Display>(read: impl Future<Output = Result<T, E>>) -> Result<T> {
    let late = |_| Error::new(StatusCode::REQUEST_TIMEOUT, "the body stopped coming");
    let read = tokio::time::timeout(PATIENCE, read).await.map_err(late)?;
    read.map_err(|error| Error::invalid(format!("cannot read the body: {error}")))
}

pub async fn whole_body(body: Body, limit: usize) -> Result<Vec<u8>> {
    let (mut bytes, announced) = (Vec::new(), body.size_hint().lower());
    let mut pieces = body.into_data_stream();
    while announced.max(bytes.len() as u64) <= limit as u64 {
        match in_time(async { pieces.next().await.transpose() }).await? {
            Some(piece) => bytes.extend_from_slice(&piece),
            None => return Ok(bytes),
        }
    }
    Err(too_large("the body", limit as u64))
}

/// A form's values, and its files on the server's disk.
#[derive(Default)]
pub struct Filled {
    pub fields: Fields,
    /// Each with the name of its field, and its own.
    files: Vec<(String, String, File)>,
}

impl Filled {
    pub async fn read(request: Request, form: &Form, home: &Home) -> Result<Self> {
        let media_type =
            request.headers().get(header::CONTENT_TYPE).and_then(|it| it.to_str().ok());
        let Some(Ok(boundary)) = media_type.map(multer::parse_boundary) else {
            return Ok(Self { fields: Json::from_request(request, &()).await?.0, files: vec![] });
        };
        let unparsed = Arc::new(AtomicUsize::new(0));
        let counter = unparsed.clone();
        let pieces = request.into_body().into_data_stream().map(move |piece| {
            let length = piece.as_ref().map_or(0, |piece| piece.len());
            match counter.fetch_add(length, Ordering::Relaxed) > UNPARSED_BYTES {
                true => Err(axum::Error::new("it is not a form")),
                false => piece,
            }
        });
        let mut parts = Multipart::new(pieces, boundary);
        let (mut filled, mut seen, mut room) = (Self::default(), Vec::new(), BODY_BYTES as u64);
        while let Some(part) = in_time(parts.next_field()).await? {
            let name = part.name().unwrap_or_default();
            let unknown =
                || Error::invalid(format!("the form has no field `{name}`; it has {form}"));
            let field = form.field(name).ok_or_else(unknown)?;
            if seen.contains(&field) {
                return Err(Error::invalid(format!("`{}` is given twice", field.name)));
            }
            seen.push(field);
            // A browser sends a file with no name where none was chosen.
            match part.file_name().filter(|name| !name.is_empty()).map(str::to_owned) {
                Some(file_name) if field.kind == Kind::File => {
                    let draft = tempfile::tempfile_in(home.root())?;
                    let file = save(part, draft, MOST_ATTACHED_BYTES, &unparsed).await?;
                    filled.files.push((field.name.clone(), file_name, file));
                }
                _ => {
                    let bytes = save(part, Vec::new(), room, &unparsed).await?;
                    room -= bytes.len() as u64;
                    let no_text = |_| Error::invalid(format!("`{}` is not UTF-8", field.name));
                    let text = String::from_utf8(bytes).map_err(no_text)?;
                    filled.fields.insert(field.name.clone(), text.into());
                }
            }
        }
        Ok(filled)
    }

    pub fn has_files(&self) -> bool {
        !self.files.is_empty()
    }

    pub fn attach_files(&self, journal: &Journal) -> Result<Vec<Attachment>> {
        let mut attached = Vec::new();
        let outcome = self.files.iter().try_for_each(|(field, name, file)| {
            (&*file).rewind()?;
            journal.attach(field, name, file).map(|it| attached.push(it))
        });
        if outcome.is_err() {
            journal.discard_attachments(&attached)?;
        }
        Ok(outcome.map(|()| attached)?)
    }
}

async fn save<W: Write + Send + 'static>(
    mut part: Field<'_>,
    mut to: W,
    limit: u64,
    unparsed: &AtomicUsize,
) -> Result<W> {
    let mut size = 0;
    while let Some(piece) = in_time(part.chunk()).await? {
        unparsed.store(0, Ordering::Relaxed);
        size += piece.len() as u64;
        if size > limit {
            return Err(too_large(&format!("`{}`", part.name().unwrap_or_default()), limit));
        }
        to = blocking(move || Ok(to.write_all(&piece).map(|()| to)?)).await?;
    }
    Ok(to)
}
