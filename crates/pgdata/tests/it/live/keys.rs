//! Look-ups by key give what PostgreSQL's join with the list of keys gives.

use pgdata::{AccessPath, Output, Query};

use super::server::Server;
use super::{Case, compare, error_of, filtered};

/// Every index ends in `id`, so that SQL can ask for its order. `t` has dead entries, posting lists
/// and pages that were split.
const TABLES: &str = "
    CREATE TYPE mood AS ENUM ('low', 'high');
    CREATE COLLATION foreign_order (locale = 'C.utf8');
    CREATE TABLE t (id int, bucket int8, word text COLLATE \"C\", amount numeric, day date,
                    weight float8, mood mood, token uuid, other text COLLATE foreign_order);
    CREATE INDEX t_id ON t (id);
    CREATE INDEX t_bucket ON t (bucket DESC, id);
    CREATE INDEX t_word ON t (word, id);
    CREATE INDEX t_amount ON t (amount, id);
    CREATE INDEX t_day ON t (day NULLS FIRST, id);
    CREATE INDEX t_weight ON t (weight, id);
    CREATE INDEX t_mood ON t (mood, id);
    CREATE INDEX t_token ON t (token, id);
    CREATE INDEX t_other ON t (other);
    CREATE INDEX t_repeats ON t (bucket);
    INSERT INTO t SELECT n, nullif(n % 40, 7) ^ 5, (ARRAY['', ' a', 'é,\"', md5(n::text)])[1 + least(n % 900, 3)],
                         n % 700 / 8.0, date '2000-01-01' + n % 999, n % 333 / 7.0,
                         (enum_range(NULL::mood))[1 + n % 2000], md5(n::text)::uuid, n
    FROM generate_series(1, 20000) AS n ORDER BY md5(n::text);
    DELETE FROM t WHERE id % 11 = 0 OR id BETWEEN 3000 AND 5000;
    VACUUM t;
    DELETE FROM t WHERE id % 13 = 0;
    UPDATE t SET other = 'changed' WHERE id % 17 = 0;
    CREATE TABLE parts (LIKE t) PARTITION BY HASH (id);
    CREATE TABLE parts_0 PARTITION OF parts FOR VALUES WITH (MODULUS 2, REMAINDER 0);
    CREATE TABLE parts_1 PARTITION OF parts FOR VALUES WITH (MODULUS 2, REMAINDER 1);
    INSERT INTO parts TABLE t;
    CREATE INDEX parts_day ON parts (day, id);";

#[test]
#[ignore = "needs PostgreSQL"]
fn keys_give_the_rows_of_a_join_in_their_order() {
    let (server, mut rng) = (Server::new(), crate::seeded(1));
    server.sql(TABLES);
    let mut cases = Vec::new();
    for (table, column, ty, absent) in [
        ("t", "id", "int", "-4"),
        ("t", "bucket", "int8", "5"),
        ("t", "word", "text", "a"),
        ("t", "amount", "numeric", "0.1251"),
        ("t", "day", "date", "infinity"),
        ("t", "weight", "float8", "NaN"),
        ("t", "mood", "mood", "high"),
        ("t", "token", "uuid", "00000000-0000-0000-0000-000000000000"),
        ("parts", "day", "date", "1999-01-01"),
    ] {
        let values = server.sql(&format!("SELECT {column} FROM t WHERE {column} IS NOT NULL"));
        let values = Vec::from_iter(values.lines());
        let count = if column == "bucket" { 20 } else { 1500 };
        let mut keys = Vec::from_iter((0..count).map(|_| values[rng.usize(..values.len())]));
        keys.insert(count / 2, absent);
        let list = format!("ARRAY['{}']::{ty}[]", keys.join("','"));
        let joined = format!(
            "unnest({list}) WITH ORDINALITY AS keys (key, n) JOIN {table} ON {column} = key"
        );
        let by = |access: fn(String) -> AccessPath| {
            Query::new(table).access(access(format!("{table}_{column}"))).keys(keys.iter().copied())
        };
        let rows =
            |condition| format!("SELECT {table}.* FROM {joined} WHERE {condition} ORDER BY n, id");
        let sum = Output::Sum("id".into());
        cases.extend([
            Case::new(by(AccessPath::Index), rows("true")),
            Case::new(by(AccessPath::Index).limit(7), rows("true") + " LIMIT 7"),
            Case::new(filtered(by(AccessPath::Index), "id > 9000"), rows("id > 9000")),
            Case::new(filtered(by(AccessPath::Index), "weight < 9"), rows("weight < 9")),
            Case::new(
                by(AccessPath::IndexOnly).output(Output::Columns(vec!["id".into()])),
                format!("SELECT id FROM {joined} ORDER BY n, id"),
            ),
            Case::new(
                by(AccessPath::IndexOnly).output(Output::Count),
                format!("SELECT count(*) FROM {joined}"),
            ),
            Case::new(
                by(AccessPath::Bitmap).output(sum.clone()),
                format!("SELECT sum(id) FROM {table} WHERE {column} = ANY ({list})"),
            ),
        ]);
    }
    let repeats = Query::new("t").access(AccessPath::Index("t_repeats".into()));
    cases.push(Case::new(
        repeats.keys(["32", "1", "32"]).output(Output::Sum("id".into())),
        "SELECT sum(id) FROM unnest(ARRAY[32, 1, 32]) AS key JOIN t ON bucket = key",
    ));
    compare(&server, &cases);

    server.stop();
    let unknown = Query::new("t").access(AccessPath::Index("t_other".into())).keys(["5"]);
    assert!(error_of(&server, &unknown).contains("order we do not know"));
    assert!(error_of(&server, &Query::new("t").keys(["5"])).contains("needs an index"));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn keys_that_could_be_misread_are_read_as_postgresql_does_or_refused() {
    let server = Server::new();
    server.sql(
        "CREATE COLLATION any_case (locale = 'C.utf8');
         CREATE TABLE t (code char(3) COLLATE \"C\", email text COLLATE any_case, owner oid);
         INSERT INTO t VALUES ('', 'a', 16), ('x', 'A', 20);
         CREATE INDEX t_code ON t (code);
         CREATE INDEX t_email ON t (email COLLATE \"C\");
         CREATE INDEX t_owner ON t (owner);
         -- Only ICU has such collations, and not every build has ICU.
         UPDATE pg_collation SET collisdeterministic = false WHERE collname = 'any_case';",
    );
    let by = |index: &str, keys: &[&str]| {
        Query::new("t").access(AccessPath::Index(index.into())).keys(keys.iter().copied())
    };
    let cases = [
        Case::new(by("t_code", &["   "]), "SELECT * FROM t WHERE code = ''"),
        Case::new(by("t_owner", &[" ", "20", "0"]), "SELECT * FROM t WHERE owner = 20"),
    ];
    compare(&server, &cases);
    server.stop();
    assert!(error_of(&server, &by("t_email", &["a"])).contains("nondeterministic"));
    assert!(error_of(&server, &by("t_owner", &["020"])).contains("no leading zero"));
}
