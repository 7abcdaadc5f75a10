//! Keeping connections for a server, which opens its journal several times for each run it loads.

use parking_lot::{Mutex, MutexGuard};
use std::sync::OnceLock;

/// It serves one journal, and until it is opened, none.
pub struct Pool<Name, Connection> {
    name: OnceLock<Name>,
    most: usize,
    idle: Mutex<Vec<Connection>>,
    writing: Mutex<()>,
}

impl<Name: PartialEq, Connection> Pool<Name, Connection> {
    pub const fn new(most: usize) -> Self {
        Self { name: OnceLock::new(), most, idle: Mutex::new(Vec::new()), writing: Mutex::new(()) }
    }

    pub fn open(&self, name: Name) {
        let _ = self.name.set(name);
    }

    pub fn serves(&self, name: &Name) -> bool {
        self.name.get() == Some(name)
    }

    pub fn take(&self, name: &Name) -> Option<Connection> {
        self.serves(name).then(|| self.idle.lock().pop())?
    }

    /// For a connection to the journal that it serves.
    pub fn keep(&self, connection: Connection) {
        let mut idle = self.idle.lock();
        if idle.len() < self.most {
            idle.push(connection);
        }
    }

    /// Threads that queue here go on at once, where SQLite would let them sleep for up to 100 ms.
    pub fn turn_to_write(&self, name: &Name) -> Option<MutexGuard<'_, ()>> {
        self.serves(name).then(|| self.writing.lock())
    }
}
