//! Logins, TLS and permissions.

use holdpoint_connector_postgres::{Database, PostgresError, PostgresSink};
use xtask_services::{Postgres, PostgresDatabase, unique_name};

use crate::rig::{Pair, Rig, cause, pairs};

const TABLE: &str = "CREATE TABLE t (k int PRIMARY KEY, v int)";

#[test]
#[ignore = "needs PostgreSQL; run cargo xtask services"]
fn a_certificate_is_checked_when_the_address_asks_for_it() {
    let root = PostgresDatabase::root_certificate().unwrap();
    for (host, options, outcome) in [
        ("127.0.0.1", "sslmode=disable", Ok("f")),
        ("127.0.0.1", "", Ok("t")),
        ("127.0.0.1", &format!("sslmode=verify-full&sslrootcert={root}"), Ok("t")),
        ("localhost", &format!("sslmode=require&sslrootcert={root}"), Err("not valid for name")),
        ("127.0.0.1", "sslmode=verify-full", Err("UnknownIssuer")),
    ] {
        let mut rig = Rig::new(
            "CREATE FUNCTION tls() RETURNS bool LANGUAGE sql
                AS 'SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()';
             CREATE TABLE t (k int, v int, tls bool DEFAULT tls())",
        );
        let url = rig.server.url.replace("127.0.0.1", host);
        rig.database = Database::new(&format!("{url}?hostaddr=127.0.0.1&{options}")).unwrap();
        rig.add(pairs(0..1));
        match (rig.finish(|database| PostgresSink::new(database, "t")), outcome) {
            (Ok(_), Ok(tls)) => assert_eq!(rig.sql("SELECT tls FROM t"), tls, "{options}"),
            (Err(error), Err(part)) => {
                assert!(matches!(cause(&error), PostgresError::Refused { .. }), "{error}");
                assert!(error.to_string().contains(part), "{error}");
            }
            (ended, _) => panic!("{options}: {ended:?}"),
        }
    }
}

#[test]
#[ignore = "needs PostgreSQL; run cargo xtask services"]
fn a_server_is_reached_by_its_address_alone_and_with_a_certificate_of_version_1() {
    let mut server = Postgres::start().unwrap();
    let own = server.database();
    // Without extensions, OpenSSL before 3.2 makes version 1.
    let renew = "openssl req -new -key server.key -subj /CN=old | \
                 openssl x509 -req -signkey server.key -out server.crt";
    own.sql(&format!("{TABLE}; COPY (SELECT WHERE false) TO PROGRAM '{renew}'")).unwrap();
    server.crash().and_then(|()| server.restart()).unwrap();

    let (mut rig, (host, port)) = (Rig::new("SELECT"), own.address().split_once(':').unwrap());
    let url = own.url.replace(own.address(), "");
    rig.database =
        Database::new(&format!("{url}?hostaddr={host}&port={port}&sslmode=require")).unwrap();
    rig.add(pairs(0..1));
    rig.finish(|database| PostgresSink::new(database, "t")).unwrap();
    assert_eq!(own.sql("TABLE t").unwrap(), "0|0");
}

#[test]
#[ignore = "needs PostgreSQL; run cargo xtask services"]
fn a_wrong_password_is_refused_and_not_shown() {
    let mut rig = Rig::<Pair>::new(TABLE);
    let url = rig.server.url.replace(PostgresDatabase::PASSWORD, "hunter2");
    rig.database = Database::new(&url).unwrap().password(PostgresDatabase::PASSWORD);
    let error = rig.finish(|database| PostgresSink::new(database, "t")).unwrap_err();
    assert!(error.to_string().contains("password authentication failed"), "{error}");
    assert!(!format!("{error} {error:?}").contains("hunter2"), "{error:?}");
}

#[test]
#[ignore = "needs PostgreSQL; run cargo xtask services"]
fn the_listed_permissions_are_enough_and_each_is_needed() {
    let (mut rig, role) = (Rig::new(TABLE), unique_name("writer").replace('-', "_"));
    rig.sql(&format!(
        "CREATE ROLE {role} LOGIN PASSWORD 'other'; ALTER TABLE t ENABLE ROW LEVEL SECURITY;
         CREATE POLICY anyone ON t USING (true); CREATE SCHEMA own AUTHORIZATION {role}"
    ));
    let login = format!("holdpoint:{}", PostgresDatabase::PASSWORD);
    rig.database = Database::new(&rig.server.url.replace(&login, &role)).unwrap().password("other");
    type Make = fn(PostgresSink<Pair>) -> PostgresSink<Pair>;
    let cases: [(Make, &[&str]); 3] = [
        (|sink| sink, &["INSERT"]),
        (|sink| sink.upsert(["k"]), &["INSERT", "SELECT", "UPDATE"]),
        (
            |sink| sink.upsert(["k"]).delete_when(|_| false),
            &["INSERT", "SELECT", "UPDATE", "DELETE"],
        ),
    ];
    for (round, (options, needed)) in (0..).zip(cases) {
        let sink = |it: &_| options(PostgresSink::new(it, "t").marker_table("own.markers"));
        let grant =
            format!("REVOKE ALL ON t FROM {role}; GRANT {} ON t TO {role}", needed.join(","));
        for permission in needed {
            rig.sql(&format!("{grant}; REVOKE {permission} ON t FROM {role}"));
            let said = rig.finish(sink).unwrap_err().to_string();
            assert!(said.contains("permission denied for table t"), "{permission}: {said}");
        }
        rig.sql(&grant);
        let steer = |job: &holdpoint_runtime::JobHandle| {
            rig.send(job, pairs(round..round + 1));
            job.stop();
        };
        rig.run(rig.job(), sink, Some(&steer)).unwrap();
    }
    assert_eq!(rig.sql("TABLE t ORDER BY k"), "0|0\n1|1\n2|2");
}
