//! Stands between a journal and its PostgreSQL, and makes commits go wrong.

use levada_journal::Location;
use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};

pub enum Fault {
    /// The commit is made, and the connection breaks before its answer.
    LoseAnswer,
    /// The commit is held back until the sender is dropped, as if its process were frozen.
    Freeze(Receiver<()>),
}

pub struct Relay {
    pub location: Location,
    next: Arc<parking_lot::Mutex<Option<Fault>>>,
    struck: Receiver<()>,
}

impl Relay {
    pub fn to(url: &str, port: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let own = listener.local_addr().unwrap().port();
        let location = Location::Postgres(url.replace(&format!(":{port}/"), &format!(":{own}/")));
        let (strike, struck) = channel();
        let relay = Self { location, next: Arc::default(), struck };
        let next = relay.next.clone();
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let server = TcpStream::connect(("127.0.0.1", port)).unwrap();
                let (next, strike) = (next.clone(), strike.clone());
                std::thread::spawn(move || {
                    pass_on(&client, &server, || next.lock().take(), strike)
                });
            }
        });
        relay
    }

    pub fn spoil_next_commit(&self, fault: Fault) {
        *self.next.lock() = Some(fault);
    }

    pub fn await_fault(&self) {
        self.struck.recv_timeout(std::time::Duration::from_secs(60)).unwrap();
    }
}

fn pass_on(
    mut client: &TcpStream,
    mut server: &TcpStream,
    next_fault: impl Fn() -> Option<Fault>,
    strike: Sender<()>,
) {
    std::thread::scope(|scope| {
        scope.spawn(move || {
            let _ = std::io::copy(&mut { server }, &mut { client });
            let _ = client.shutdown(Shutdown::Both);
        });
        let mut buffer = vec![0; 1 << 16];
        while let Ok(length @ 1..) = client.read(&mut buffer) {
            let request = &buffer[..length];
            if let Some(fault) = request.ends_with(b"COMMIT\0").then(&next_fault).flatten() {
                strike.send(()).unwrap();
                match fault {
                    Fault::LoseAnswer => client.shutdown(Shutdown::Both).unwrap(),
                    Fault::Freeze(thaw) => _ = thaw.recv(),
                }
            }
            let _ = server.write_all(request);
        }
        let _ = server.shutdown(Shutdown::Write);
    });
}
