-- The test's fixture: `sqlite3 shop.sqlite < shop.sql`.
-- Page 1 is an interior page, and `orders` has three levels with its leaves out of order.
PRAGMA page_size = 512;
CREATE TABLE orders (id INTEGER PRIMARY KEY, note BLOB);
CREATE TABLE refunds (id INTEGER PRIMARY KEY, amount INTEGER, reason TEXT, receipt BLOB);
CREATE TABLE wishes (id INTEGER PRIMARY KEY, customer TEXT, product TEXT, added_on TEXT);
CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT) WITHOUT ROWID;
CREATE INDEX refunds_by_amount ON refunds (amount);
CREATE VIEW large_refunds AS SELECT * FROM refunds WHERE amount > 100;

WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 400)
INSERT INTO orders SELECT (i * 173 % 401) << 44, zeroblob(30) FROM n;
INSERT INTO refunds VALUES (-5, 20, 'late', NULL), (1, 300, 'broken', zeroblob(900)), (2, 5, '', NULL);
INSERT INTO settings VALUES ('currency', 'EUR');
