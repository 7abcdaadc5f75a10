//! Measuring this machine and a store, each with several numbers of clients at once.

use anyhow::{Context, Result, anyhow, ensure};
use levada_forecast::calibration::{Calibration, Curve};
use levada_store::{Backing, DRAFT_PREFIX};
use std::fs::File;
use std::io::{Read, Seek, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use tempfile::NamedTempFile;

const BLOCK: usize = 1 << 20;
/// How long each repeated call is measured.
const SPELL: Duration = Duration::from_millis(120);

pub struct Probes<'a> {
    /// The store's folder. Beside a `bucket`, that of its copies.
    pub folder: &'a Path,
    pub bucket: Option<&'a dyn Backing>,
    /// How much all clients write together.
    pub bytes: u64,
    pub cores: u32,
}

/// The rates of so many clients together.
struct Rates {
    cpu: f64,
    launch: f64,
    metadata: f64,
    transfers: Transfers,
}

struct Transfers {
    cached_write: f64,
    write: f64,
    cached_read: f64,
    cold_read: f64,
}

impl Probes<'_> {
    pub fn measure(&self, machine: String, store: String) -> Result<Calibration> {
        let mut counts = vec![1, 2, self.cores.div_ceil(2), self.cores, 2 * self.cores];
        counts.sort_unstable();
        counts.dedup();
        let rates =
            counts.iter().map(|&clients| self.rates(clients)).collect::<Result<Vec<_>>>()?;
        let curve = |rate: fn(&Rates) -> f64| {
            let points = counts.iter().copied().zip(rates.iter().map(rate));
            Curve::try_from(Vec::from_iter(points)).map_err(|error| anyhow!(error))
        };
        Ok(Calibration {
            machine,
            store,
            measured: levada_model::clock::now(),
            cpu: curve(|it| it.cpu)?,
            launch: curve(|it| it.launch)?,
            metadata: curve(|it| it.metadata)?,
            cached_write: curve(|it| it.transfers.cached_write)?,
            write: curve(|it| it.transfers.write)?,
            cached_read: curve(|it| it.transfers.cached_read)?,
            cold_read: curve(|it| it.transfers.cold_read)?,
            ..super::assumed()
        })
    }

    fn rates(&self, clients: u32) -> Result<Rates> {
        Ok(Rates {
            // A moment's other work on the machine must not pass for its speed.
            cpu: repeated(clients, compute)?.max(repeated(clients, compute)?),
            launch: repeated(clients, launch)?,
            metadata: repeated(clients, || self.tiny_file())?,
            transfers: self.usual_transfers(clients)?,
        })
    }

    /// `gc` removes a draft that a killed calibration leaves.
    fn draft(&self) -> Result<NamedTempFile> {
        let draft = tempfile::Builder::new().prefix(DRAFT_PREFIX).tempfile_in(self.folder);
        draft.with_context(|| format!("cannot write in {}", self.folder.display()))
    }

    /// Returns how many calls that took.
    fn tiny_file(&self) -> Result<f64> {
        let mut draft = self.draft()?;
        if let Some(bucket) = self.bucket {
            let name = name_of(&draft);
            bucket.create(&name, b"1")?;
            let found = bucket.find(&name).and_then(|_| bucket.read(&name, 0..1));
            bucket.delete(&[name], None).and(found)?;
        } else {
            draft.write_all(b"1")?;
            fs_err::metadata(draft.path())?;
            fs_err::read(draft.path())?;
        }
        Ok(4.0)
    }

    /// The median of three rounds, for each rate.
    fn usual_transfers(&self, clients: u32) -> Result<Transfers> {
        let rounds = [self.transfers(clients)?, self.transfers(clients)?, self.transfers(clients)?];
        let median = |rate: fn(&Transfers) -> f64| {
            let mut rates = rounds.each_ref().map(rate);
            rates.sort_by(f64::total_cmp);
            rates[1]
        };
        Ok(Transfers {
            cached_write: median(|it| it.cached_write),
            write: median(|it| it.write),
            cached_read: median(|it| it.cached_read),
            cold_read: median(|it| it.cold_read),
        })
    }

    fn transfers(&self, clients: u32) -> Result<Transfers> {
        let blocks = (self.bytes / BLOCK as u64 / u64::from(clients)).max(1);
        let bytes = (blocks * BLOCK as u64 * u64::from(clients)) as f64;
        let drafts = (0..clients).map(|_| self.draft()).collect::<Result<Vec<_>>>()?;
        let noise = Vec::from_iter(scramble(1).take(BLOCK / 8).flat_map(u64::to_le_bytes));
        let writing = together(&drafts, |draft| fill(draft.as_file(), &noise, blocks))?;
        let cached_read = together(&drafts, |draft| read_through(draft.as_file()))?;
        let (flush, cold_read) = match self.bucket {
            Some(bucket) => through_bucket(bucket, &drafts)?,
            None => {
                let flush = together(&drafts, |draft| Ok(draft.as_file().sync_data()?))?;
                drafts.iter().for_each(|draft| levada_sys::forget_pages(draft.as_file(), None));
                (flush, together(&drafts, |draft| read_through(draft.as_file()))?)
            }
        };
        Ok(Transfers {
            cached_write: bytes / writing,
            write: bytes / (writing + flush),
            cached_read: bytes / cached_read,
            cold_read: bytes / cold_read,
        })
    }
}

/// The seconds up, and down.
fn through_bucket(bucket: &dyn Backing, drafts: &[NamedTempFile]) -> Result<(f64, f64)> {
    let up = |draft: &NamedTempFile| bucket.upload(&[(name_of(draft), draft.path().to_owned())]);
    let down = |draft: &NamedTempFile| {
        let name = name_of(draft);
        ensure!(bucket.download(&name, draft.as_file())?, "{}{name} has gone", bucket.address());
        Ok(())
    };
    let seconds = together(drafts, up).and_then(|up| Ok((up, together(drafts, down)?)));
    let removed = bucket.delete(&Vec::from_iter(drafts.iter().map(name_of)), None);
    seconds.and_then(|seconds| removed.map(|_| seconds))
}

fn name_of(draft: &NamedTempFile) -> String {
    draft.path().file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// No two pages are alike, so a file system that compresses or shares them gains nothing.
fn fill(mut file: &File, noise: &[u8], blocks: u64) -> Result<()> {
    let (mut block, mut marks) = (noise.to_vec(), scramble(std::ptr::from_ref(file).addr() as u64));
    for _ in 0..blocks {
        for (page, mark) in block.chunks_mut(4096).zip(&mut marks) {
            page[..8].copy_from_slice(&mark.to_le_bytes());
        }
        file.write_all(&block).context("cannot write to the store")?;
    }
    Ok(())
}

fn read_through(mut file: &File) -> Result<()> {
    let mut block = vec![0; BLOCK / 4];
    file.rewind()?;
    while file.read(&mut block)? > 0 {}
    Ok(())
}

/// Xorshift: each number needs the one before, so no compiler can skip any.
fn scramble(seed: u64) -> impl Iterator<Item = u64> {
    std::iter::successors(Some(seed), |&x| {
        let x = x ^ (x << 13);
        let x = x ^ (x >> 7);
        Some(x ^ (x << 17))
    })
}

/// One round mixes arithmetic, branches and memory traffic.
fn compute() -> Result<f64> {
    let mut numbers = Vec::from_iter(scramble(std::hint::black_box(1)).take(8192));
    numbers.sort_unstable();
    std::hint::black_box(numbers.iter().map(|&it| (it as f64).sqrt()).sum::<f64>());
    Ok(1.0)
}

fn launch() -> Result<f64> {
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", ":"]).stdin(Stdio::null()).status().context("cannot start /bin/sh")?;
    Ok(1.0)
}

/// The units a second that so many clients get through together.
fn repeated(clients: u32, work: impl Fn() -> Result<f64> + Sync) -> Result<f64> {
    let began = Instant::now();
    let units = at_once(&vec![(); clients as usize], |()| {
        let mut units = work()?;
        while began.elapsed() < SPELL {
            units += work()?;
        }
        Ok(units)
    })?;
    Ok(units.iter().sum::<f64>() / began.elapsed().as_secs_f64())
}

/// The seconds until the last has ended.
fn together<T: Sync>(items: &[T], work: impl Fn(&T) -> Result<()> + Sync) -> Result<f64> {
    let began = Instant::now();
    at_once(items, work).map(|_| began.elapsed().as_secs_f64())
}

fn at_once<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> Result<R> + Sync) -> Result<Vec<R>> {
    std::thread::scope(|scope| {
        let work = &work;
        let spawn = |item| std::thread::Builder::new().spawn_scoped(scope, move || work(item));
        let threads = Vec::from_iter(items.iter().map(spawn));
        threads.into_iter().map(|it| it?.join().map_err(|_| anyhow!("a probe panicked"))?).collect()
    })
}
