-- Tables that each lean on another part of printing CSV.
SELECT setseed(0.5);

CREATE TABLE one_integer AS SELECT generate_series(1, 3000000) AS a;

CREATE TABLE integers AS
SELECT a, random(-5, 99)::int2 AS b, random(-2000000000, 2000000000) AS c,
       random(0, 1000000000000000) AS d, nullif(random(0, 9), 0) AS e, random(0, 999) AS f,
       random(0, 1) AS g, random(0, 99999) AS h
FROM generate_series(1, 1000000) AS a;

CREATE TABLE other_types AS
SELECT md5(a::text)::uuid AS id, timestamptz '2020-01-01' + random() * interval '900 days' AS at,
       random()::float4 AS single, random() * 1e-7 AS tiny, random(0, 1000)::float8 / 4 AS round,
       md5(a::text)::bytea AS bytes, 'abc'::char(10) AS padded, random(-1e12, 1e12) / 7 AS long
FROM generate_series(1, 500000) AS a;

-- About 700 bytes, of which one in six is a quote.
CREATE TABLE quotes AS
SELECT a, string_agg(format('"k%s": "%s"', i, left(md5((a * i)::text), random(3, 20))), ', ') AS t
FROM generate_series(1, 60000) AS a, generate_series(1, 30) AS i GROUP BY a;

-- 3 to 10 KB that do not compress.
CREATE TABLE out_of_line AS
SELECT a, string_agg(md5((a * 7919 + i)::text), ' ') AS t
FROM generate_series(1, 15000) AS a, generate_series(1, 100 + a % 200) AS i GROUP BY a;

-- 2 to 15 KB of a few words.
CREATE TABLE pglz AS
SELECT a, string_agg((ARRAY['the', 'quick', 'brown', 'storage', 'engine', 'reads', 'pages,', 'ahead',
                            'of', 'time', 'PostgreSQL', 'buffer'])[random(1, 12)], ' ') AS t
FROM generate_series(1, 8000) AS a, generate_series(1, 400 + a % 2000) GROUP BY a;

CREATE TABLE lz4 (a int, t text COMPRESSION lz4);
INSERT INTO lz4 SELECT a, t || '' FROM pglz;

VACUUM (FREEZE, ANALYZE);
