//! The channel by which a run's other threads reach the driver.
//!
//! While the driver waits, a slot that reports takes its turn for it, on a core that is free and has
//! the documents in its cache. The driver's own thread would often wake behind another slot's step.

use crate::driver::Message;
use parking_lot::Mutex;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread::Thread;
use std::time::Duration;

/// How soon an interruption is noticed.
const LONGEST_WAIT: Duration = Duration::from_millis(25);

/// Deals with the waiting messages, and says whether that has left the reader something to do.
type Turn<'a> = &'a mut (dyn FnMut() -> bool + Send + 'a);

pub struct Inbox {
    messages: Receiver<Message>,
    reader: Arc<Reader>,
}

/// The default one leads nowhere.
#[derive(Clone, Default)]
pub struct Outbox(Option<(Sender<Message>, Arc<Reader>)>);

/// The thread that opened the channel.
pub struct Reader {
    thread: Thread,
    lent: Mutex<Option<Turn<'static>>>,
}

pub fn open() -> (Outbox, Inbox) {
    let (sender, messages) = channel();
    let reader = Arc::new(Reader { thread: std::thread::current(), lent: Mutex::default() });
    (Outbox(Some((sender, reader.clone()))), Inbox { messages, reader })
}

impl Outbox {
    /// Says whether the run is still there.
    pub fn send(&self, message: Message) -> bool {
        let Some((messages, reader)) = &self.0 else { return false };
        let is_sent = messages.send(message).is_ok();
        reader.thread.unpark();
        is_sent
    }

    /// For a thread that has nothing else to do, holds no lock, and is not taking a turn already.
    pub fn send_and_help(&self, message: Message) {
        let Some((messages, reader)) = &self.0 else { return };
        let _ = messages.send(message);
        if reader.lent.lock().as_mut().is_none_or(|turn| turn()) {
            reader.thread.unpark();
        }
    }
}

impl Inbox {
    pub fn waiting(&self) -> Option<Message> {
        self.messages.try_recv().ok()
    }

    /// Waits a moment for one.
    pub fn next(&self) -> Option<Message> {
        self.waiting().or_else(|| {
            std::thread::park_timeout(LONGEST_WAIT);
            self.waiting()
        })
    }

    pub fn reader(&self) -> Arc<Reader> {
        self.reader.clone()
    }
}

impl Reader {
    /// Waits a moment for a message, while helpers may take the turn. Call it right after finding
    /// none, since any other wait may use up the signal that one has come.
    pub fn lend(&self, turn: Turn) {
        struct TakeBack<'a>(&'a Reader);
        impl Drop for TakeBack<'_> {
            fn drop(&mut self) {
                *self.0.lent.lock() = None;
            }
        }
        debug_assert_eq!(std::thread::current().id(), self.thread.id());
        let _take_back = TakeBack(self);
        // SAFETY: it is used only under the lock, and is taken back before this call ends.
        *self.lent.lock() = Some(unsafe { std::mem::transmute::<Turn, Turn<'static>>(turn) });
        std::thread::park_timeout(LONGEST_WAIT);
    }
}
