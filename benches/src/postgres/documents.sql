-- Tables of jsonb and of arrays.
SELECT setseed(0.5);

-- About 250 bytes of text each, as an application logs its events.
CREATE TABLE events AS
SELECT a, jsonb_build_object(
    'kind', (ARRAY['click', 'view', 'purchase'])[random(1, 3)], 'user', random(1, 1000000),
    'session', md5(a::text), 'amount', random(0.00, 999.99), 'paid', a % 3 = 0, 'coupon', NULL,
    'tags', jsonb_build_array('web', left(md5((-a)::text), random(3, 12))),
    'client', jsonb_build_object('agent', 'Mozilla/5.0 (X11; Linux x86_64)', 'width', random(320, 2560))
) AS event FROM generate_series(1, 300000) AS a;

-- 3 to 10 KB of text each, which are compressed.
CREATE TABLE baskets AS
SELECT a, jsonb_agg(jsonb_build_object('sku', left(md5((a * i)::text), 8), 'count', random(1, 9),
                                       'price', random(0.00, 99.99), 'note', 'gift, wrapped')) AS items
FROM generate_series(1, 10000) AS a, generate_series(1, 40 + a % 100) AS i GROUP BY a;

CREATE TABLE integer_arrays AS
SELECT a, array_agg(random(0, 1000000)) AS ids
FROM generate_series(1, 300000) AS a, generate_series(0, a % 30) GROUP BY a;

CREATE TABLE text_arrays AS
SELECT a, array_agg((ARRAY['drama', 'science fiction', 'comedy', 'Behind the Scenes', 'new', 'trailers'])
                    [random(1, 6)]) AS tags
FROM generate_series(1, 500000) AS a, generate_series(0, a % 10) GROUP BY a;

VACUUM (FREEZE, ANALYZE);
