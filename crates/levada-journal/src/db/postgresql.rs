//! The journal in a database that servers share.

use super::pool::Pool;
use super::{Address, Durability, Turn, Value, outage, values};
use anyhow::{Context, Result};
use parking_lot::Mutex;
use postgres::types::{ToSql, Type};
use postgres::{Client, Statement};
use rustc_hash::FxHashMap;
use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;

/// A process that freezes in a transaction loses its locks after this time.
const IDLE_MS: usize = 2000;
/// The time that a request takes to arrive counts as idle, so a large one is given more.
const SLOWEST_BYTES_PER_MS: usize = 500;

/// The database must notice a cut too, to end the turns of a process that is gone. Queries are
/// written for their indexes, which the planner would ignore until it has measured a table that grew.
const SESSION: &str =
    "SET lock_timeout = '5s'; SET default_transaction_isolation = 'read committed';
    SET tcp_keepalives_idle = 2; SET tcp_keepalives_interval = 1; SET tcp_keepalives_count = 3;
    SET tcp_user_timeout = 5000; SET enable_seqscan = off; SET jit = off;
    SELECT set_config('synchronous_commit', 'on', false)
        WHERE current_setting('synchronous_commit') = 'off'";

/// "levada" in ASCII, which keeps these apart from other programs' advisory locks.
const FIRST_TURN: i64 = 0x6c65_7661_6461_0000;

/// The databases that this process has reached. Any other may simply be misnamed.
static REACHED: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

static POOL: Pool<String, Link> = Pool::new(16);

pub struct Postgres {
    address: Address,
    /// `None` after it has failed.
    link: RefCell<Option<Link>>,
    is_patient: Cell<bool>,
    /// Within a transaction, single requests are not repeated.
    is_in_transaction: Cell<bool>,
    /// It ends with the connection.
    has_turn: bool,
}

impl Drop for Postgres {
    fn drop(&mut self) {
        let is_plain = !self.has_turn && !self.is_in_transaction.get();
        if is_plain && POOL.serves(&self.address.to_string()) {
            self.link.take().into_iter().for_each(|link| POOL.keep(link));
        }
    }
}

struct Link {
    client: Client,
    statements: FxHashMap<String, Statement>,
}

impl Link {
    fn open(address: &Address) -> Result<Self> {
        let mut client = address.connect()?;
        let idle = format!("SET idle_in_transaction_session_timeout = {IDLE_MS}");
        client.batch_execute(&format!("{idle}; {SESSION}"))?;
        Ok(Self { client, statements: FxHashMap::default() })
    }

    fn statement(
        &mut self,
        sql: &str,
        types: impl Iterator<Item = Type>,
    ) -> Result<Statement, postgres::Error> {
        if let Some(known) = self.statements.get(sql) {
            return Ok(known.clone());
        }
        let new = self.client.prepare_typed(&sql.replace('?', "$"), &Vec::from_iter(types))?;
        self.statements.insert(sql.to_owned(), new.clone());
        Ok(new)
    }
}

impl Postgres {
    pub fn connect(address: Address) -> Result<Box<Self>> {
        let (name, open) = (address.to_string(), || Link::open(&address));
        let was_reached = REACHED.lock().contains(&name);
        let open = || if was_reached { outage::outlast(open) } else { open() };
        let link = RefCell::new(Some(POOL.take(&name).map_or_else(open, Ok)?));
        REACHED.lock().insert(name);
        let (is_patient, is_in_transaction) = (Cell::new(true), Cell::new(false));
        Ok(Box::new(Self { address, link, is_patient, is_in_transaction, has_turn: false }))
    }

    pub fn keep_connections(address: &Address) {
        POOL.open(address.to_string());
    }

    pub fn be_impatient(&self) {
        self.is_patient.set(false);
    }

    fn patiently<T>(&self, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
        let repeats = self.is_patient.get() && !self.is_in_transaction.get();
        if repeats { outage::outlast(attempt) } else { attempt() }
    }

    fn request<T>(&self, send: impl Fn(&mut Link) -> Result<T, postgres::Error>) -> Result<T> {
        self.patiently(|| {
            let mut slot = self.link.borrow_mut();
            let mut link = slot.take().map_or_else(|| Link::open(&self.address), Ok)?;
            let answer = send(&mut link);
            if !answer.as_ref().is_err_and(outage::may_pass) {
                *slot = Some(link);
            }
            Ok(answer?)
        })
    }

    pub fn script(&self, sql: &str) -> Result<()> {
        self.request(|link| link.client.batch_execute(sql))
    }

    pub fn query(&self, sql: &str, values: &[Value]) -> Result<Vec<postgres::Row>> {
        self.request(|link| {
            let statement = link.statement(sql, values.iter().map(|value| value.types().0))?;
            link.client.query(&statement, &borrowed(values))
        })
    }

    pub fn execute(&self, sql: &str, values: &[Value]) -> Result<usize> {
        self.allow_time_for(values)?;
        self.request(|link| {
            let statement = link.statement(sql, values.iter().map(|value| value.types().0))?;
            Ok(link.client.execute(&statement, &borrowed(values))? as usize)
        })
    }

    /// Sends all rows in one request, as an array for each column.
    pub fn insert<const N: usize>(&self, sql: &str, rows: &[[Value; N]]) -> Result<usize> {
        let Some(first) = rows.first() else { return Ok(0) };
        let (head, rest) = sql.split_once("VALUES").context("an insertion has no VALUES")?;
        let sql = format!("{head} SELECT * FROM unnest{rest}");
        let columns: [Vec<_>; N] =
            std::array::from_fn(|at| rows.iter().map(|row| row[at]).collect());
        self.allow_time_for(rows.as_flattened())?;
        self.request(|link| {
            let statement = link.statement(&sql, first.iter().map(|value| value.types().1))?;
            Ok(link.client.execute(&statement, &borrowed(&columns))? as usize)
        })
    }

    fn allow_time_for(&self, values: &[Value]) -> Result<()> {
        let sending = values.iter().map(Value::size).sum::<usize>() / SLOWEST_BYTES_PER_MS;
        if sending < IDLE_MS {
            return Ok(());
        }
        self.script(&format!("SET LOCAL idle_in_transaction_session_timeout = {sending}"))
    }

    pub fn transaction<T>(
        &self,
        durability: Durability,
        mut body: impl FnMut() -> Result<T>,
    ) -> Result<T> {
        // The database can crash while this process lives on, so there is no "next sync".
        let begin = match durability {
            Durability::Synced | Durability::WithNextSync => "BEGIN",
            Durability::Expendable => "BEGIN; SET LOCAL synchronous_commit = off",
        };
        self.patiently(|| {
            self.is_in_transaction.set(true);
            let result = self.script(begin).and_then(|()| body());
            let result = result.and_then(|result| self.script("COMMIT").map(|()| result));
            if result.is_err() {
                let mut link = self.link.borrow_mut();
                link.take_if(|link| link.client.batch_execute("ROLLBACK").is_err());
            }
            self.is_in_transaction.set(false);
            result
        })
    }

    pub fn await_turn(&self, turn: Turn) -> Result<()> {
        self.poll_lock("SELECT pg_try_advisory_xact_lock(?1)", turn)
    }

    pub fn hold_turn(&self, turn: Turn) -> Result<Box<Self>> {
        let mut holder = Self::connect(self.address.clone())?;
        holder.has_turn = true;
        holder.poll_lock("SELECT pg_try_advisory_lock(?1)", turn)?;
        // A new connection would not have the turn.
        holder.be_impatient();
        Ok(holder)
    }

    /// A request that blocked could not be ended by `stop_waiting`.
    fn poll_lock(&self, sql: &str, turn: Turn) -> Result<()> {
        outage::poll(|| {
            let rows = self.query(sql, &values![FIRST_TURN + turn as i64])?;
            Ok(rows.first().context("the database gave no answer")?.try_get(0)?)
        })
    }

    pub fn define(&self, schema: &str) -> Result<()> {
        const SPELLINGS: [(&str, &str); 4] = [
            ("INTEGER", "BIGINT"),
            ("BLOB", "BYTEA"),
            ("WITHOUT ROWID", ""),
            ("/* counts up */", "GENERATED ALWAYS AS IDENTITY"),
        ];
        self.script(&SPELLINGS.iter().fold(schema.into(), |sql: String, (a, b)| sql.replace(a, b)))
    }

    /// `to_regclass` may not see a table that was made since the transaction began.
    pub fn has_table(&self, name: &str) -> Result<bool> {
        let sql = "SELECT 1 FROM pg_class WHERE relname = ?1 AND relnamespace IN
            (SELECT oid FROM pg_namespace WHERE nspname = ANY (current_schemas(false)))";
        Ok(!self.query(sql, &values![name])?.is_empty())
    }
}

fn borrowed<T: ToSql + Sync>(values: &[T]) -> Vec<&(dyn ToSql + Sync)> {
    values.iter().map(|value| value as _).collect()
}
