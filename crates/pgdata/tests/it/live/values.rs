//! Random values of every type print, compare and add up as they do in PostgreSQL.

use pgdata::{AccessPath, Output, Query};

use super::literals::{array, create_mood, literal, quoted};
use super::server::Server;
use super::{Case, OPERATORS, compare, error_of, filtered, pick};

const TYPES: [&str; 22] = [
    "bool",
    "int2",
    "int4",
    "int8",
    "oid",
    "float4",
    "float8",
    "numeric",
    "text",
    "varchar",
    "char(12)",
    "name",
    "\"char\"",
    "bytea",
    "date",
    "timestamp",
    "timestamptz",
    "uuid",
    "time",
    "inet",
    "cidr",
    "mood",
];

/// Types that print, but have no order that we know.
const UNORDERED_TYPES: [&str; 6] = ["json", "jsonb", "interval", "timetz", "xid", "regproc"];

#[test]
#[ignore = "needs PostgreSQL"]
fn values_print_compare_and_add_up_as_in_postgresql() {
    let (server, mut rng) = (Server::new(), crate::seeded(4));
    let (mut script, mut cases) = (create_mood(), Vec::new());
    let mut case = |query: Query, sql: String| cases.push(Case::new(query, sql));
    for (number, ty) in TYPES.into_iter().enumerate() {
        let (table, index) = (format!("t{number}"), format!("t{number}_v"));
        let rows = if ty.starts_with("float") { 30_000 } else { 2000 };
        let literals: Vec<_> = (0..rows).map(|_| quoted(&literal(&mut rng, ty))).collect();
        script += &format!(
            "CREATE TABLE {table} AS SELECT id, v FROM unnest(ARRAY[NULL, {}]::{ty}[])
                 WITH ORDINALITY AS literals (v, id);
             CREATE INDEX {index} ON {table} (v, id);\n",
            literals.join(",")
        );
        case(Query::new(&table), format!("TABLE {table}"));
        for _ in 0..24 {
            let access = [
                AccessPath::Sequential,
                AccessPath::Index(index.clone()),
                AccessPath::IndexOnly(index.clone()),
            ];
            let access = access[rng.usize(..3)].clone();
            let order = if access == AccessPath::Sequential { "id" } else { "v, id" };
            let mut query = Query::new(&table).access(access).limit(200);
            let mut sql = format!("SELECT * FROM {table} WHERE true");
            for _ in 0..rng.u32(1..3) {
                let condition =
                    format!("v {} {}", pick(&mut rng, &OPERATORS), literals[rng.usize(..rows)]);
                query = query.filter(condition.parse().unwrap());
                sql += &format!(" AND {condition}");
            }
            case(query, format!("{sql} ORDER BY {order} LIMIT 200"));
        }
        if ["int", "float", "numeric"].iter().any(|family| ty.starts_with(family)) {
            for _ in 0..24 {
                let first = rng.usize(..rows);
                let last = first + (rng.usize(..400) >> rng.u32(..8));
                let mut conditions = vec![format!("id >= {first}"), format!("id <= {last}")];
                if ty.starts_with("float") {
                    conditions.extend(["v < '1e30'".into(), "v > '-1e30'".into()]);
                }
                let query = Query::new(&table).output(Output::Sum("v".into()));
                let query =
                    conditions.iter().fold(query, |query, c| query.filter(c.parse().unwrap()));
                let rows =
                    format!("SELECT v FROM {table} WHERE {} ORDER BY id", conditions.join(" AND "));
                case(query, format!("SELECT sum(v) FROM ({rows}) AS rows"));
            }
        }
    }
    server.sql(&script);
    compare(&server, &cases);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn arrays_and_types_without_an_order_print_as_in_postgresql() {
    let (server, mut rng) = (Server::new(), crate::seeded(5));
    let (mut script, mut cases) = (create_mood(), Vec::new());
    for (number, ty) in TYPES.into_iter().chain(UNORDERED_TYPES).enumerate() {
        let rows = if UNORDERED_TYPES.contains(&ty) { 1000 } else { 200 };
        let row =
            |_| format!("({}, {})", quoted(&literal(&mut rng, ty)), quoted(&array(&mut rng, ty)));
        let rows: Vec<_> = (0..rows).map(row).collect();
        script += &format!(
            "CREATE TABLE t{number} (one {ty}, many {ty}[]);
             INSERT INTO t{number} VALUES (NULL, NULL), {};\n",
            rows.join(",")
        );
        let table = || Query::new(format!("t{number}"));
        let reversed = table().output(Output::Columns(vec!["many".into(), "one".into()]));
        cases.extend([
            Case::new(table(), format!("TABLE t{number}")),
            Case::new(
                filtered(reversed, "many IS NOT NULL"),
                format!("SELECT many, one FROM t{number} WHERE many IS NOT NULL"),
            ),
        ]);
    }
    server.sql(&script);
    compare(&server, &cases);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn rare_values_print_as_in_postgresql() {
    let server = Server::new();
    server.sql(&create_mood());
    server.sql(
        r#"CREATE DOMAIN pair AS int8[]; CREATE DOMAIN feeling AS mood;
           CREATE TABLE nested AS
           SELECT '{"{1,2}",NULL,"{3}"}'::pair[] AS pairs, '{é,"a,b"}'::feeling[] AS feelings,
                  ARRAY['null', 'Null', 'nulls', '']::name[] AS names,
                  (repeat('[{"a":', 1500) || '0' || repeat('}]', 1500))::jsonb AS deep,
                  (SELECT jsonb_agg(n * 1e60) FROM generate_series(1, 20000) AS n) AS long,
                  (SELECT array_agg(n || '"') FROM generate_series(1, 50000) AS n) AS wide;
           CREATE TABLE chars AS SELECT n::"char" AS one, ARRAY[n::"char"] AS many
           FROM generate_series(-128, 127) AS n;
           CREATE TABLE spans AS SELECT unnest('{0, 1 mon, -1 mon, 1 year -1 day +1s, -0.000001s,
               -178956970 years -8 mons -2147483648 days, 100 hours, 99:59:59}'::interval[]) AS span;
           CREATE TABLE ids AS SELECT unnest('{0, 3, 4294967295}'::xid[]) AS id;

           CREATE SCHEMA "Other one";
           CREATE FUNCTION "Other one".hidden() RETURNS int RETURN 1;
           CREATE FUNCTION public.pi() RETURNS int RETURN 1;
           CREATE FUNCTION public.now(int) RETURNS int RETURN 1;
           SELECT format('CREATE FUNCTION public.%I(mood) RETURNS int RETURN 1', word)
           FROM (SELECT word FROM pg_get_keywords()
                 UNION VALUES ('json_table'), ('system_user'), ('1st'), ('a"b'), ('é'), ('_a1')) AS words
           \gexec
           CREATE TABLE functions AS SELECT oid::regproc AS function FROM pg_proc;"#,
    );
    if server.major >= 17 {
        server.sql("INSERT INTO spans VALUES ('infinity'), ('-infinity')");
    } else if server.major >= 15 {
        server.sql(
            "INSERT INTO spans
             VALUES ('2147483647 months 2147483647 days 9223372036854775807 microseconds')",
        );
    }
    let tables = ["nested", "chars", "spans", "ids", "functions"];
    let mut cases =
        Vec::from(tables.map(|name| Case::new(Query::new(name), format!("TABLE {name}"))));
    for condition in ["id = '3'", "id <> '4294967295'"] {
        let sql = format!("SELECT * FROM ids WHERE {condition}");
        cases.push(Case::new(filtered(Query::new("ids"), condition), sql));
    }
    compare(&server, &cases);
    server.stop();
    assert!(error_of(&server, &filtered(Query::new("ids"), "id < 3")).contains("has no order"));
}
