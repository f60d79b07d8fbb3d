-- A table that has aged: its rows came in random order, so its pages and those of its indexes lie
-- scattered over the file. ROWS and NOTE_BYTES are filled in.
PRAGMA journal_mode = OFF;
PRAGMA synchronous = OFF;
PRAGMA cache_size = -12000000;
CREATE TABLE orders(id INTEGER PRIMARY KEY, customer INTEGER, placed INTEGER, cents INTEGER, note TEXT);
CREATE INDEX by_customer ON orders(customer);
CREATE INDEX by_time ON orders(placed, cents);
-- Each column is a step further along one Lehmer generator, so every run makes the same file.
WITH RECURSIVE draws(n, x) AS (
    SELECT 1, 20270102 UNION ALL SELECT n + 1, x * 48271 % 2147483647 FROM draws WHERE n < ROWS
)
INSERT INTO orders
SELECT x, x * 69621 % 2147483647 % (ROWS / 10), x * 40692 % 2147483647, x * 16807 % 2147483647 % 50000,
    printf('%.*c', NOTE_BYTES / 2 + x % NOTE_BYTES, 'n')
FROM draws;
