//! Telling all workers which runs and which other servers there are.

use crate::link::{Link, PULSE};
use crate::wire::Notice;
use parking_lot::{Condvar, Mutex, MutexGuard};
use std::time::Duration;

const FAREWELL_TIME: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Lobby {
    /// With the number of workers that are being told.
    board: Mutex<(Notice, usize)>,
    changed: Condvar,
}

impl Lobby {
    pub fn change(&self, change: impl FnOnce(&mut Notice)) {
        change(&mut self.board.lock().0);
        self.changed.notify_all();
    }

    pub fn serve(&self, mut link: Link) {
        let (mut board, mut told) = (self.board.lock(), None::<Notice>);
        board.1 += 1;
        while !told.as_ref().is_some_and(|told| told.is_closing) {
            let is_told = |board: &mut (Notice, usize)| told.as_ref() == Some(&board.0);
            self.changed.wait_while_for(&mut board, is_told, PULSE);
            let is_quiet = is_told(&mut board);
            let notice = told.insert(board.0.clone());
            let tell = || if is_quiet { link.outlet.pulse() } else { link.outlet.send(notice) };
            if MutexGuard::unlocked(&mut board, tell).is_err() {
                break;
            }
        }
        board.1 -= 1;
        self.changed.notify_all();
    }

    /// Returns once the workers have been told.
    pub fn close(&self) {
        self.change(|notice| notice.is_closing = true);
        self.changed.wait_while_for(&mut self.board.lock(), |board| board.1 > 0, FAREWELL_TIME);
    }
}
