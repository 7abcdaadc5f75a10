//! How fast a machine and its store are, and what an activation's I/O therefore costs.

mod cache;
mod curve;

pub use cache::{PageCache, cached_share};
pub use curve::Curve;

use serde::{Deserialize, Serialize};

/// Linux makes writers wait for the disk once about this share of the cache is dirty.
const DIRTY_SHARE: f64 = 0.2;

/// What `levada calibrate` measures. Transfers are in bytes a second.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Calibration {
    pub machine: String,
    /// A folder or an `s3://` prefix.
    pub store: String,
    /// Microseconds since 1970; 0 if the figures are only assumed.
    pub measured: u64,
    pub cores: u32,
    /// The memory that can hold files.
    pub cache_bytes: u64,
    /// Rounds a second of a fixed loop. Only ratios of it have a meaning.
    pub cpu: Curve,
    /// Processes started and ended a second.
    pub launch: Curve,
    pub cold_read: Curve,
    pub cached_read: Curve,
    /// With the flush.
    pub write: Curve,
    /// Into the page cache.
    pub cached_write: Curve,
    /// Calls a second that create, open, look at or remove a tiny file.
    pub metadata: Curve,
    /// How many machines the store can serve as fast as this one. One machine cannot measure that,
    /// so it is 1 unless the user says otherwise.
    pub store_machines: f64,
}

/// The I/O of one activation.
#[derive(Clone, Copy, Debug, Default)]
pub struct Io {
    pub read_bytes: f64,
    /// The share of those that is in the page cache: see [`PageCache`] and [`cached_share`].
    pub cached_share: f64,
    pub written_bytes: f64,
    /// The share of those that the writer must wait for: see [`Calibration::flushed_share`].
    pub flushed_share: f64,
    /// Metadata calls: see [`Io::operations_for`].
    pub operations: f64,
}

/// How many activations use the store at once, this one among them.
#[derive(Clone, Copy, Debug)]
pub struct Clients {
    pub on_node: f64,
    pub in_all: f64,
}

/// In seconds.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct IoTime {
    pub read: f64,
    pub write: f64,
    pub metadata: f64,
}

impl Io {
    /// The calls for so many files of a command: each is created, looked at, opened and removed.
    pub fn operations_for(files: f64) -> f64 {
        4.0 * files
    }
}

impl Clients {
    pub const ALONE: Self = Self::local(1.0);

    pub const fn local(clients: f64) -> Self {
        Self { on_node: clients, in_all: clients }
    }
}

impl IoTime {
    pub fn total(self) -> f64 {
        self.read + self.write + self.metadata
    }
}

impl Calibration {
    /// For a machine that was never calibrated: an ordinary server with a local SSD.
    pub fn assumed(cores: u32, cache_bytes: u64) -> Self {
        let scaling = |one: f64, clients: u32| Curve::proportional(one, clients.min(cores));
        Self {
            machine: String::new(),
            store: String::new(),
            measured: 0,
            cores,
            cache_bytes,
            cpu: scaling(1.0, cores),
            launch: scaling(1000.0, cores),
            cold_read: scaling(500e6, 1),
            cached_read: scaling(4e9, 8),
            write: scaling(300e6, 1),
            cached_write: scaling(1.5e9, 4),
            metadata: scaling(50e3, 4),
            store_machines: 1.0,
        }
    }

    /// A machine of the same kind and with the same store, but with at least so many cores.
    pub fn with_cores(&self, cores: u32) -> Self {
        if cores <= self.cores {
            return self.clone();
        }
        let wider = |curve: &Curve| Curve::proportional(curve.each(self.cores.into()), cores);
        Self {
            cores,
            cache_bytes: (self.cache_bytes / u64::from(self.cores.max(1)))
                .saturating_mul(cores.into()),
            cpu: wider(&self.cpu),
            launch: wider(&self.launch),
            cached_read: wider(&self.cached_read),
            cached_write: wider(&self.cached_write),
            ..self.clone()
        }
    }

    pub fn is_measured(&self) -> bool {
        self.measured > 0
    }

    pub fn io_time(&self, io: Io, clients: Clients) -> IoTime {
        let Clients { on_node, in_all } = clients;
        // A client gets its part of its machine's rate or of the store's, whichever is less.
        let stored = |curve: &Curve| {
            curve.each(on_node).min(curve.peak() * self.store_machines / in_all.max(1.0))
        };
        let mixed = |bytes: f64, slow_share: f64, cache: &Curve, store: &Curve| {
            let slow_share = slow_share.clamp(0.0, 1.0);
            bytes * ((1.0 - slow_share) / cache.each(on_node) + slow_share / stored(store))
        };
        IoTime {
            read: mixed(io.read_bytes, 1.0 - io.cached_share, &self.cached_read, &self.cold_read),
            write: mixed(io.written_bytes, io.flushed_share, &self.cached_write, &self.write),
            metadata: io.operations / stored(&self.metadata),
        }
    }

    /// The share of a machine's writes that must wait for the store, when it writes so much in one go.
    pub fn flushed_share(&self, bytes: f64) -> f64 {
        (1.0 - DIRTY_SHARE * self.cache_bytes as f64 / bytes.max(1.0)).max(0.0)
    }

    /// Above 1 if one core of this machine is faster; 1 unless both were measured.
    pub fn speed_relative_to(&self, other: &Self) -> f64 {
        match self.is_measured() && other.is_measured() {
            true => self.cpu.each(1.0) / other.cpu.each(1.0),
            false => 1.0,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn machine() -> Calibration {
        Calibration {
            cold_read: Curve::proportional(100.0, 2),
            cached_read: Curve::proportional(1000.0, 4),
            write: Curve::proportional(50.0, 1),
            cached_write: Curve::proportional(500.0, 4),
            metadata: Curve::proportional(10.0, 1),
            ..Calibration::assumed(4, 1000)
        }
    }

    const IO: Io = Io {
        read_bytes: 1000.0,
        cached_share: 0.5,
        written_bytes: 500.0,
        flushed_share: 1.0,
        operations: 20.0,
    };

    #[test]
    fn cached_bytes_cost_less_and_metadata_counts() {
        let time = machine().io_time(IO, Clients::ALONE);
        assert_eq!(time, IoTime { read: 0.5 + 5.0, write: 10.0, metadata: 2.0 });
    }

    #[test]
    fn machines_share_the_store_but_not_their_caches() {
        let clients = Clients { on_node: 2.0, in_all: 8.0 };
        let time = machine().io_time(IO, clients);
        assert_eq!(time, IoTime { read: 0.5 + 20.0, write: 80.0, metadata: 16.0 });
        let wide = Calibration { store_machines: 100.0, ..machine() };
        assert_eq!(wide.io_time(IO, clients), machine().io_time(IO, Clients::local(2.0)));
    }

    #[test]
    fn only_what_overflows_the_dirty_pages_waits() {
        assert_eq!([0.0, 200.0, 800.0].map(|it| machine().flushed_share(it)), [0.0, 0.0, 0.75]);
    }
}
