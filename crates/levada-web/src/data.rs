//! Sending users' bytes, so that a browser shows or saves them and never runs them.

use axum::body::{Body, Bytes};
use axum::http::header;
use axum::response::{IntoResponse, Response};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use std::io::{self, BufWriter, Write};
use std::time::Duration;
use tokio::sync::mpsc;

const PIECE_BYTES: usize = 64 << 10;
/// A client that takes nothing for so long is given up.
const PATIENCE: Duration = Duration::from_secs(600);
/// What is escaped in a header's value or a part of an address.
pub const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'_');

/// `None` for what is only saved. HTML and scripts are text. An SVG runs nothing as an image, nor
/// under the policy that `guard` gives all of `/api/`.
pub fn media_type(file_name: &str) -> Option<&'static str> {
    Some(match file_name.rsplit_once('.')?.1.to_ascii_lowercase().as_str() {
        "png" => "image/png",
        "jpg" | "jpeg" => "image/jpeg",
        "gif" => "image/gif",
        "webp" => "image/webp",
        "avif" => "image/avif",
        "bmp" => "image/bmp",
        "svg" => "image/svg+xml",
        "json" => "application/json",
        "txt" | "log" | "md" | "csv" | "tsv" | "jsonl" | "yaml" | "yml" | "toml" | "html"
        | "htm" | "xml" | "js" | "css" => "text/plain; charset=utf-8",
        _ => return None,
    })
}

/// Only for a path under `/api/`.
pub fn file(file_name: &str, body: impl Into<Body>) -> Response {
    let (media_type, manner) = match media_type(file_name) {
        Some(media_type) => (media_type, "inline"),
        None => ("application/octet-stream", "attachment"),
    };
    let base_name = file_name.rsplit('/').next().unwrap_or_default();
    let disposition =
        format!("{manner}; filename*=UTF-8''{}", utf8_percent_encode(base_name, RESERVED));
    let headers =
        [(header::CONTENT_TYPE, media_type), (header::CONTENT_DISPOSITION, disposition.as_str())];
    (headers, body.into()).into_response()
}

/// What `write` writes on a thread that may block. If it fails, the connection is broken off.
pub fn streamed(
    write: impl FnOnce(&mut BufWriter<Outlet>) -> anyhow::Result<()> + Send + 'static,
) -> Body {
    let (pieces, mut taken) = mpsc::channel(2);
    tokio::task::spawn_blocking(move || {
        let mut writer = BufWriter::with_capacity(PIECE_BYTES, Outlet(pieces));
        if let Err(error) = write(&mut writer).and_then(|()| Ok(writer.flush()?)) {
            let _ = writer.into_parts().0.send(Err(io::Error::other(error)));
        }
    });
    Body::from_stream(futures_util::stream::poll_fn(move |context| taken.poll_recv(context)))
}

/// A tar archive of a folder within `scratch`, which is removed afterwards.
pub fn archive(scratch: tempfile::TempDir, folder: std::path::PathBuf) -> Body {
    streamed(move |out| {
        let mut archive = tar::Builder::new(out);
        archive.sparse(false);
        archive.append_dir_all("", folder)?;
        archive.finish()?;
        Ok(scratch.close()?)
    })
}

#[derive(Clone)]
pub struct Outlet(mpsc::Sender<io::Result<Bytes>>);

impl Outlet {
    fn send(&self, piece: io::Result<Bytes>) -> io::Result<()> {
        let sent = tokio::runtime::Handle::current().block_on(self.0.send_timeout(piece, PATIENCE));
        sent.map_err(|_| io::ErrorKind::BrokenPipe.into())
    }
}

impl Write for Outlet {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let piece = &bytes[..bytes.len().min(PIECE_BYTES)];
        self.send(Ok(Bytes::copy_from_slice(piece))).map(|()| piece.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
