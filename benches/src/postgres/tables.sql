-- The tables that scans are compared on. Each is made and filled in one statement, which needs no
-- log at wal_level = minimal.
SELECT setseed(0.5);

CREATE TABLE narrow AS SELECT generate_series(1, 10000000) AS a;
CREATE TABLE unvacuumed AS SELECT a FROM narrow;
CREATE TABLE wide AS
SELECT a, a AS b, a AS c, a AS d, a AS e, a AS f, a AS g, a AS h,
       a AS i, a AS j, a AS k, a AS l, a AS m, a AS n, a AS o, a AS p
FROM narrow;

-- `id` is in heap order and `key` at random.
CREATE TABLE indexed AS
SELECT a AS id, random(1, 10000000) AS key, random(0, 999) AS value, ''::char(84) AS pad
FROM narrow;
CREATE INDEX indexed_id ON indexed (id);
CREATE INDEX indexed_key ON indexed (key);

CREATE TABLE orders AS
SELECT a::int8 AS id,
       random(1, 50000) AS customer,
       date '2020-01-01' + random(0, 2000) AS placed,
       timestamp '2020-01-01' + random(0, 170000000) * interval '1 second' AS shipped,
       random(0.00, 9999.99) AS amount,
       random() * 40 AS weight,
       random() < 0.9 AS paid,
       CASE WHEN a % 5 > 0 THEN left(md5(a::text), 8 + a % 24) || repeat(', "x"', a % 7 / 6) END AS note
FROM generate_series(1, 1000000) AS a;

VACUUM (FREEZE, ANALYZE) narrow, wide, indexed, orders;

-- A first read sets the hint bits. After it no server writes to these files again.
SELECT count(*) FROM unvacuumed;
ANALYZE unvacuumed;
