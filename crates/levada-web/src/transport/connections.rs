//! Accepting connections, within limits.

use super::Door;
use axum::Router;
use axum::extract::ConnectInfo;
use hyper::Request;
use hyper::body::Incoming;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio_rustls::TlsAcceptor;

/// Further ones wait their turn.
const CONNECTIONS: usize = 1024;
/// For a handshake, and for the head of each request.
const HEAD_TIME: Duration = Duration::from_secs(20);
/// Bounds a request's address and headers.
const BUFFER_BYTES: usize = 128 << 10;

impl Door {
    pub fn serve(self, router: Router) -> anyhow::Result<()> {
        let mut builder = tokio::runtime::Builder::new_current_thread();
        // Each connection may hold a thread while it downloads.
        let runtime = builder.max_blocking_threads(CONNECTIONS + 64).enable_all().build()?;
        self.listener.set_nonblocking(true)?;
        let listener = runtime.block_on(async { TcpListener::from_std(self.listener) })?;
        let accepting = accept(listener, self.tls.map(TlsAcceptor::from), router);
        std::thread::Builder::new()
            .name("web".into())
            .spawn(move || runtime.block_on(accepting))?;
        Ok(())
    }
}

async fn accept(listener: TcpListener, tls: Option<TlsAcceptor>, router: Router) {
    let places = Arc::new(Semaphore::new(CONNECTIONS));
    while let Ok(place) = places.clone().acquire_owned().await {
        let Ok((socket, peer)) = listener.accept().await else {
            tokio::time::sleep(Duration::from_millis(50)).await;
            continue;
        };
        let _ = socket.set_nodelay(true);
        let (tls, router) = (tls.clone(), router.clone());
        tokio::spawn(async move {
            match tls {
                None => converse(socket, peer, router).await,
                Some(tls) => {
                    if let Ok(Ok(stream)) =
                        tokio::time::timeout(HEAD_TIME, tls.accept(socket)).await
                    {
                        converse(stream, peer, router).await;
                    }
                }
            }
            drop(place);
        });
    }
}

async fn converse(stream: impl AsyncRead + AsyncWrite + Unpin, peer: SocketAddr, router: Router) {
    // A layer on the router would be built anew for each route and each connection.
    let service = TowerToHyperService::new(router);
    let service = service_fn(|mut request: Request<Incoming>| {
        request.extensions_mut().insert(ConnectInfo(peer));
        service.call(request)
    });
    let mut http = hyper::server::conn::http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(HEAD_TIME).max_buf_size(BUFFER_BYTES);
    // A client that goes away is no news.
    let _ = http.serve_connection(TokioIo::new(stream), service).await;
}
