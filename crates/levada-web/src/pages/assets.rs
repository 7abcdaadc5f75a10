//! The page's own files, which are part of the binary and need no sign-in.

use crate::App;
use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;

macro_rules! embedded {
    ($($name:literal),* $(,)?) => {
        &[$(($name, include_str!(concat!("../../assets/", $name)))),*]
    };
}

const FILES: &[(&str, &str)] = embedded![
    "api.js",
    "base.css",
    "dom.js",
    "form.js",
    "format.js",
    "graph.js",
    "history.js",
    "inbox.js",
    "index.html",
    "lineage.js",
    "lists.js",
    "logo.svg",
    "main.js",
    "pages.css",
    "preview.js",
    "run.js",
    "runs.js",
    "session.js",
    "timeline.js",
    "widgets.js",
    "workers.js",
];

pub fn assets() -> Router<App> {
    FILES.iter().fold(Router::new(), |router, &(name, text)| {
        let media_type = match name.rsplit('.').next() {
            Some("html") => "text/html; charset=utf-8",
            Some("css") => "text/css; charset=utf-8",
            Some("svg") => "image/svg+xml",
            _ => "text/javascript; charset=utf-8",
        };
        let path = if name == "index.html" { "/".into() } else { format!("/assets/{name}") };
        router.route(&path, get(([(CONTENT_TYPE, media_type)], text)))
    })
}
