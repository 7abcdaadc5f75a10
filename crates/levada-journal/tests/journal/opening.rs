use crate::postgresql::{Cluster, PASSWORD, client};
use crate::samples::*;
use levada_journal::{Journal, Location};

on_both!(many_create_one_journal_at_once, a_newer_format_is_refused);

fn many_create_one_journal_at_once(location: &Location) {
    assert!(Journal::open_to_read(location).unwrap().is_none());
    let names = race(6, |_, start| {
        start.wait();
        open(location).name().unwrap()
    });
    let name = Journal::open_to_read(location).unwrap().unwrap().name().unwrap();
    assert_eq!(names, [&*name; 6]);
    let folder = tempfile::tempdir().unwrap();
    assert_ne!(open(&Location::File(folder.path().join("other.db"))).name().unwrap(), name);
}

fn a_newer_format_is_refused(location: &Location) {
    open(location);
    match location {
        Location::File(path) => rusqlite::Connection::open(path)
            .unwrap()
            .pragma_update(None, "user_version", 99)
            .unwrap(),
        Location::Postgres(url) => {
            client(url).batch_execute("UPDATE levada_format SET version = 99").unwrap()
        }
    }
    assert!(refusal(location).contains("a newer Levada wrote it (format 99)"));
    assert!(Journal::open_to_read(location).is_err());
}

#[test]
fn a_wrong_address_fails_at_once_and_hides_the_password() {
    let Some(cluster) = Cluster::shared() else { return };
    let url = cluster.url("postgres");
    let bare = url.replace(&format!(":{PASSWORD}"), "");
    for (url, cause) in [
        (url.replace(PASSWORD, "hush-wrong"), "password authentication failed"),
        (cluster.url("absent"), "database \"absent\" does not exist"),
        (url.replace(PASSWORD, "a@hush"), "%40"),
        (url.replace(PASSWORD, "a?hush"), "%3F"),
        (format!("{bare}?password=a&hush=b"), "not valid"),
        (format!("{url}?colour=red"), "colour"),
        (format!("{url}?sslmode=prefer"), "`require` or `disable`"),
        (format!("{url}?sslrootcert=absent.pem"), "cannot read `sslrootcert`"),
        (format!("password={PASSWORD}"), "not a URL"),
    ] {
        let message = refusal(&Location::Postgres(url));
        assert!(message.contains(cause) && !message.contains("hush"), "{message}");
    }
}

#[test]
fn tls_is_used_when_asked_for_and_checks_the_server() {
    let Some(cluster) = Cluster::shared() else { return };
    let url = cluster.database();
    let trusting = |roots: &std::path::Path| {
        Location::Postgres(format!("{url}?sslmode=require&sslrootcert={}", roots.display()))
    };
    let mut journal = open(&trusting(&cluster.certificate()));
    submit(&mut journal);
    let sql = "SELECT ssl FROM pg_stat_ssl JOIN pg_stat_activity USING (pid)
        WHERE application_name = 'levada' AND datname = current_database()";
    assert!(client(&url).query_one(sql, &[]).unwrap().get::<_, bool>(0));

    let other = tempfile::NamedTempFile::new().unwrap();
    let stranger = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    std::fs::write(&other, stranger.cert.pem()).unwrap();
    assert!(refusal(&trusting(other.path())).contains("invalid peer certificate"));
}
