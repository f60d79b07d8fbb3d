//! Names are bytes in the database's encoding.

use pgdata::{AccessPath, Output, Query};

use super::filtered;
use super::server::Server;

/// An encoding, and two names of one length in it.
const NAMES: [(&str, &str, &str); 6] = [
    ("WIN1251", "цена", "долг"),
    ("KOI8R", "цена", "долг"),
    ("LATIN1", "é", "è"),
    ("LATIN2", "łą", "żę"),
    ("EUC_JP", "価格", "負債"),
    ("EUC_KR", "가격", "부채"),
];

#[test]
#[ignore = "needs PostgreSQL"]
fn names_that_are_not_utf8_stay_apart_and_can_be_typed() {
    let server = Server::new();
    for (encoding, price, debt) in NAMES {
        server.sql(&format!(
            r#"CREATE DATABASE "{encoding}" TEMPLATE template0 ENCODING '{encoding}';
               \connect "{encoding}"
               SET client_encoding = UTF8;
               CREATE SCHEMA "{debt}"; SET search_path = "{debt}";
               CREATE TABLE "{price}" (id int, "{price}" int, "{debt}" int);
               CREATE TABLE child ("{debt}" int, "{price}" int, id int);
               ALTER TABLE child INHERIT "{price}";
               INSERT INTO "{price}" VALUES (1, 100, 7); INSERT INTO child VALUES (8, 200, 2);
               CREATE INDEX "{debt}" ON child ("{price}", "{debt}");
               COPY (TABLE "{price}") TO '{}/{encoding}' (FORMAT csv, HEADER, ENCODING '{encoding}');"#,
            server.folder().display()
        ));
    }
    server.sql(
        r#"CREATE DATABASE bytes TEMPLATE template0 ENCODING 'SQL_ASCII';
           \connect bytes
           DO $$ BEGIN EXECUTE format('CREATE TABLE t AS SELECT 1 AS %I, 2 AS %I', E'\xfe', E'\xff');
           END $$;"#,
    );
    server.stop();
    let cluster = crate::open(&server.data()).unwrap();
    for (encoding, price, debt) in NAMES {
        let mut database = cluster.database(encoding).unwrap();
        let name = format!("{debt}.{price}");
        let table = database.table(&name).unwrap();
        assert_eq!(Vec::from_iter(table.columns().iter().map(|c| c.name())), ["id", price, debt]);
        assert_eq!(database.relations().unwrap()[1].name, name);

        let mut answer = |query: Query| crate::answer(&mut database, &query).unwrap();
        let theirs = std::fs::read(server.folder().join(encoding)).unwrap();
        assert!(theirs.ends_with(b"\n1,100,7\n2,200,8\n"));
        assert_eq!(answer(Query::new(&name).header()), theirs, "{encoding}");
        let dear = filtered(Query::new(&name), &format!("{price} > 100"));
        let both = filtered(dear, &format!("{debt} < 100"));
        assert_eq!(answer(both.output(Output::Sum(debt.into()))), b"8\n");
        let entries =
            Query::new(format!("{debt}.child")).access(AccessPath::IndexOnly(debt.into()));
        assert_eq!(answer(entries.output(Output::Columns(vec![debt.into()]))), b"8\n");
    }
    let mut database = cluster.database("bytes").unwrap();
    assert_eq!(database.table("t").unwrap().columns()[1].name(), r"\xff");
    assert_eq!(crate::answer(&mut database, &Query::new("t")).unwrap(), b"1,2\n");
    let second = Query::new("t").output(Output::Sum(r"\xff".into()));
    assert_eq!(crate::answer(&mut database, &second).unwrap(), b"2\n");
}
