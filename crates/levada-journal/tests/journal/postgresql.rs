//! A real PostgreSQL on loopback, with passwords and TLS.

use levada_journal::Location;
use std::net::TcpListener;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering};

const PROGRAMS: &str = "/usr/lib/postgresql/15/bin";
pub const PASSWORD: &str = "hush-hush";

pub struct Cluster {
    folder: PathBuf,
    pub port: u16,
    databases: AtomicU32,
    /// Stops the server and removes its folder when its input closes, however the tests end.
    janitor: Child,
}

impl Cluster {
    /// For the tests that leave it running.
    pub fn shared() -> Option<&'static Self> {
        static SHARED: OnceLock<Option<Cluster>> = OnceLock::new();
        SHARED.get_or_init(Self::new).as_ref()
    }

    /// `None` if PostgreSQL is not installed.
    pub fn new() -> Option<Self> {
        if !Path::new(PROGRAMS).join("initdb").exists() {
            assert!(std::env::var("CI").as_deref() != Ok("true"), "PostgreSQL 15 is not installed");
            eprintln!("skipped: PostgreSQL 15 is not installed");
            return None;
        }
        let folder = tempfile::tempdir().unwrap().keep();
        let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        std::fs::write(folder.join("cert.pem"), identity.cert.pem()).unwrap();
        std::fs::write(folder.join("key.pem"), identity.signing_key.serialize_pem()).unwrap();
        std::fs::set_permissions(folder.join("key.pem"), PermissionsExt::from_mode(0o600)).unwrap();
        std::fs::write(folder.join("password"), PASSWORD).unwrap();
        if is_root() {
            succeed(Command::new("chown").args(["-R", "postgres"]).arg(&folder));
        }
        let script = r#"read -r _; "$1" -D "$2/data" -m immediate stop; rm -rf "$2""#;
        let mut janitor = as_owner("/bin/sh", &folder);
        janitor.args(["-c", script, "janitor", &format!("{PROGRAMS}/pg_ctl")]).arg(&folder);
        janitor.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        let janitor = janitor.spawn().unwrap();
        let options =
            "-D data -U postgres -A scram-sha-256 --pwfile password -E UTF8 --no-locale -N";
        succeed(as_owner(&format!("{PROGRAMS}/initdb"), &folder).args(options.split(' ')));
        let cluster = Self { folder, port: free_port(), databases: AtomicU32::new(0), janitor };
        cluster.start();
        Some(cluster)
    }

    /// Only the process is ever made to crash, so it need not sync.
    pub fn start(&self) {
        let options = format!(
            "-p {} -k '' -h 127.0.0.1 -c fsync=off -c max_connections=200 \
            -c ssl=on -c ssl_cert_file=../cert.pem -c ssl_key_file=../key.pem",
            self.port
        );
        self.control(&["-l", "log", "-o", &options, "start"]);
    }

    pub fn crash(&self) {
        self.control(&["-m", "immediate", "stop"]);
    }

    fn control(&self, words: &[&str]) {
        let mut command = as_owner(&format!("{PROGRAMS}/pg_ctl"), &self.folder);
        succeed(command.args(["-D", "data", "-w"]).args(words));
    }

    pub fn certificate(&self) -> PathBuf {
        self.folder.join("cert.pem")
    }

    pub fn url(&self, database: &str) -> String {
        format!("postgres://postgres:{PASSWORD}@127.0.0.1:{}/{database}", self.port)
    }

    /// The URL of an empty one.
    pub fn database(&self) -> String {
        let name = format!("journal{}", self.databases.fetch_add(1, Ordering::Relaxed));
        client(&self.url("postgres")).batch_execute(&format!("CREATE DATABASE {name}")).unwrap();
        self.url(&name)
    }

    pub fn location(&self) -> Location {
        Location::Postgres(self.database())
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.janitor.wait().unwrap();
    }
}

pub fn client(url: &str) -> postgres::Client {
    postgres::Client::connect(url, postgres::NoTls).unwrap()
}

fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

fn is_root() -> bool {
    tempfile::tempfile().unwrap().metadata().unwrap().uid() == 0
}

/// PostgreSQL refuses to run as root.
fn as_owner(program: &str, folder: &Path) -> Command {
    let mut command = Command::new(if is_root() { "runuser" } else { program });
    if is_root() {
        command.args(["-u", "postgres", "--", program]);
    }
    command.current_dir(folder);
    command
}

fn succeed(command: &mut Command) {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {output:?}");
}
