//! Limits on guessing passwords. Tokens and links are too long to guess, and are never locked out.

use crate::{Error, Result};
use axum::http::StatusCode;
use parking_lot::Mutex;
use std::collections::VecDeque;
use std::net::{IpAddr, Ipv6Addr};
use std::time::{Duration, Instant};
use tokio::sync::Semaphore;

const WINDOW: Duration = Duration::from_secs(300);
const FOR_A_NAME_FROM_AN_ADDRESS: usize = 5;
const FOR_A_NAME: usize = 25;
const FROM_AN_ADDRESS: usize = 100;
const IN_ALL: usize = 5000;

pub struct Attempts {
    /// Those within the window that have not succeeded, oldest first.
    recent: Mutex<VecDeque<Attempt>>,
    /// A hash takes 19 MiB and a core, so there is one at a time.
    pub hashing: std::sync::Arc<Semaphore>,
}

struct Attempt {
    at: Instant,
    name: blake3::Hash,
    from: IpAddr,
}

impl Default for Attempts {
    fn default() -> Self {
        Self { recent: Mutex::default(), hashing: Semaphore::new(1).into() }
    }
}

impl Attempts {
    /// It counts from before the password is checked, so that many at once gain nothing.
    pub fn admit(&self, name: &str, from: IpAddr, now: Instant) -> Result<()> {
        let (name, from) = (blake3::hash(name.as_bytes()), network_of(from));
        let mut recent = self.recent.lock();
        recent.retain(|attempt| now.duration_since(attempt.at) < WINDOW);
        let for_name = || recent.iter().filter(|attempt| attempt.name == name);
        if for_name().filter(|it| it.from == from).count() >= FOR_A_NAME_FROM_AN_ADDRESS
            || for_name().count() >= FOR_A_NAME
            || recent.iter().filter(|it| it.from == from).count() >= FROM_AN_ADDRESS
            || recent.len() >= IN_ALL
        {
            let advice = "too many wrong passwords; wait five minutes, or use a sign-in link";
            return Err(Error::new(StatusCode::TOO_MANY_REQUESTS, advice));
        }
        recent.push_back(Attempt { at: now, name, from });
        Ok(())
    }

    pub fn forgive(&self, name: &str, from: IpAddr) {
        let (name, from) = (blake3::hash(name.as_bytes()), network_of(from));
        self.recent.lock().retain(|attempt| attempt.name != name || attempt.from != from);
    }
}

/// One machine has many addresses of loopback, and of IPv6.
fn network_of(address: IpAddr) -> IpAddr {
    match address.to_canonical() {
        own if own.is_loopback() => Ipv6Addr::LOCALHOST.into(),
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
        address => address,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_limit_holds_until_the_window_has_passed() {
        let now = Instant::now();
        let admitted = |attempt: fn(u8) -> (String, IpAddr)| {
            let attempts = Attempts::default();
            let admits = |(name, from): (String, _), at| attempts.admit(&name, from, at).is_ok();
            let count = (0..200).filter(|&n| admits(attempt(n), now)).count();
            assert!(admits(attempt(0), now + WINDOW));
            count
        };
        assert_eq!(admitted(|n| ("a".into(), [127, 0, 0, n].into())), FOR_A_NAME_FROM_AN_ADDRESS);
        assert_eq!(admitted(|n| ("a".into(), [192, 0, 2, n].into())), FOR_A_NAME);
        let of_one_network =
            |n: u8| (n.to_string(), [0x2001, 0xdb8, 0, 0, 0, 0, 0, n.into()].into());
        assert_eq!(admitted(of_one_network), FROM_AN_ADDRESS);
    }
}
