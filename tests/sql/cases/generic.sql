-- inner scopes decide rows
CREATE TABLE o AS WITH c AS (SELECT DISTINCT a, b FROM s WHERE f > 1) SELECT a, count(DISTINCT b) AS n FROM c GROUP BY 1 HAVING max(b) > 2 ORDER BY n LIMIT 3
=> o replace from s
   a <- s.a
   n <- s.b:count
   distinct <- s.a, s.b
   filter <- s.b, s.f
   group <- s.a
   order <- s.b

-- a star passes names through
INSERT INTO t SELECT * FROM (SELECT * FROM s) x WHERE a = :p
=> t append from s (positional)
   * by name <- s.*
   filter <- s.a

-- a star into known columns is all to all
-- schema: t(x, y)
INSERT INTO t SELECT 1, * FROM s
=> t append from s
   y <- s.*

-- a later union branch goes by position
CREATE VIEW v AS SELECT * FROM a UNION SELECT * FROM b
=> v view from a, b
   * <- b.*
   * by name <- a.*
   set_operation <- a.*, b.*

-- except removes rows and gives no value
CREATE TABLE o AS SELECT a FROM s EXCEPT SELECT b FROM u
=> o replace from s, u
   a <- s.a
   set_operation <- s.a, u.b

-- an ambiguous column goes to every table
CREATE TABLE o AS SELECT x FROM a JOIN b USING (k)
=> o replace from a, b
   x <- a.x?, b.x?
   join <- a.k, b.k

-- a stale schema loses no column
-- schema: a(k) b(k)
CREATE TABLE o AS WITH c AS (SELECT * FROM a) SELECT x FROM c JOIN b ON c.k = b.k
=> o replace from a, b
   x <- a.x?, b.x?
   join <- a.k, b.k

-- a scalar subquery bears on its own column
CREATE TABLE o AS SELECT a, (SELECT max(b) FROM u WHERE u.k = s.k) AS m, (SELECT count(*) FROM v WHERE v.k = s.k) AS n FROM s
=> o replace from s, u, v
   a <- s.a
   m <- u.b:max
   filter of m <- s.k, u.k
   filter of n <- s.k, v.k

-- each route keeps its functions
CREATE TABLE o AS SELECT md5(e) || e AS x, count(e) OVER (PARTITION BY p) AS n, CAST(substring(e, 1, 2) AS INT) AS y FROM s
=> o replace from s
   n <- s.e:count, s.p:count
   x <- s.e, s.e:md5
   y <- s.e:cast+substring

-- a CTE hides the table that it reads
CREATE TABLE o AS WITH s AS (SELECT a AS b FROM s) SELECT b FROM s
=> o replace from s
   b <- s.a

-- one bad statement costs only itself
INSERT INTO a (x) SELECT y FROM b; INSERT INTO c SELECT ?! FROM d, e JOIN f ON !; TRUNCATE g, h; DELETE FROM i; DELETE FROM j WHERE k
=> a append from b
   x <- b.y
=> c unknown from d, e, f (opaque)
   * <- d.*, e.*, f.*
=> g empty
=> h empty
=> i empty
=> j merge
   filter <- j.k

-- housekeeping has no flow
BEGIN; SET x = 1; GRANT SELECT ON t TO u; CREATE INDEX i ON t (a); ANALYZE t; EXPLAIN SELECT * FROM t; SELECT 1; COMMENT ON TABLE t IS 'x'; CREATE SCHEMA z; COMMIT
=> nothing

-- build, rename twice and drop
DROP TABLE IF EXISTS n; CREATE TABLE n AS SELECT a FROM s; ALTER TABLE t RENAME TO old; ALTER TABLE n RENAME TO t; DROP TABLE old
=> t replace from s
   a <- s.a

-- a date part in any place
CREATE TABLE o AS SELECT datediff(day, a, b) AS d, dateadd(day, 1, c) AS e, date_trunc(f, month) AS g FROM s
=> o replace from s
   d <- s.a:datediff, s.b:datediff
   e <- s.c:dateadd
   g <- s.f:date_trunc

-- an unnamed dialect is guessed
INSERT OVERWRITE TABLE `d`.t SELECT TOP 3 [a] FROM s
=> d.t replace from s (positional)
   a <- s.a

-- bracketed joins
CREATE TABLE o AS SELECT a.x, c.z FROM (a JOIN (b JOIN c ON b.k = c.k) ON a.k = b.k)
=> o replace from a, b, c
   x <- a.x
   z <- c.z
   join <- a.k, b.k, c.k

-- an unnamed column could have any name
CREATE TABLE o AS SELECT a + 1 FROM s
=> o replace from s
   * <- s.a

-- a qualified star over several tables
INSERT INTO t SELECT a.*, b.x FROM d.a JOIN d.b ON d.a.k = d.b.k
=> t append from d.a, d.b (positional)
   * by name <- d.a.*
   x <- d.b.x
   join <- d.a.k, d.b.k

-- a query in brackets after the columns
INSERT INTO t (x) (SELECT a FROM s) UNION ALL (SELECT b FROM u ORDER BY c LIMIT 1)
=> t append from s, u
   x <- s.a, u.b
   order <- u.c

-- a table made from a bracketed union
CREATE TABLE o (SELECT a FROM s UNION ALL SELECT b FROM u)
=> o replace from s, u
   a <- s.a, u.b

-- create if not exists appends
CREATE TABLE IF NOT EXISTS o AS (WITH c AS (SELECT a FROM s) SELECT a FROM c)
=> o append from s
   a <- s.a

-- values with a subquery
INSERT INTO t (x, y) VALUES (1, (SELECT max(a) FROM s WHERE b))
=> t append from s
   y <- s.a:max
   filter of y <- s.b

-- a view with its own names
CREATE OR REPLACE VIEW v (x, y) AS SELECT a, b FROM s; ALTER VIEW w AS SELECT c FROM s
=> v view from s
   x <- s.a
   y <- s.b
=> w view from s
   c <- s.c

-- a column named like a keyword
CREATE TABLE o AS SELECT s.end, s.key, "from" AS f, CASE WHEN a IS DISTINCT FROM b THEN c END AS z FROM s
=> o replace from s
   end <- s.end
   f <- s.from
   key <- s.key
   z <- s.a, s.b, s.c

-- a union in a temporary table keeps later writes
CREATE TEMP TABLE w AS SELECT a FROM s; INSERT INTO w SELECT b FROM u; DELETE FROM w WHERE a IN (SELECT c FROM v); CREATE TABLE o AS SELECT * FROM w
=> o replace from s, u, v
   a <- s.a, u.b
   filter <- s.a, u.b, v.c

-- a temporary table that nothing uses is a read
CREATE TEMP TABLE w AS SELECT a FROM s
=> result from s
   filter <- s.a

-- templates
INSERT INTO t (x) SELECT a FROM s WHERE d = {{ ds }} AND e = ${v}; INSERT INTO {{ params.t }} SELECT a FROM s
=> t append from s
   x <- s.a
   filter <- s.d, s.e
=> result from s (opaque)
   * <- s.*

-- table names that start with a keyword
INSERT INTO begin_log (x) SELECT a FROM if_s; CREATE TABLE task AS SELECT a FROM function_s; DROP VIEW IF EXISTS stream, model
=> begin_log append from if_s
   x <- if_s.a
=> task replace from function_s
   a <- function_s.a
=> stream empty
=> model empty

-- a table in brackets
INSERT INTO t (x) SELECT a FROM (s); INSERT INTO u (x) SELECT z.a FROM ((SELECT a FROM s)) z
=> t append from s
   x <- s.a
=> u append from s
   x <- s.a

-- a CTE before a change in brackets
INSERT INTO t WITH c AS (SELECT a FROM s) (SELECT a FROM c); (WITH c AS (SELECT b FROM u) SELECT b FROM c)
=> t append from s (positional)
   a <- s.a
=> result from u
   b <- u.b

-- a subquery in every clause
SELECT a FROM s JOIN u ON s.k = (SELECT max(k) FROM v) GROUP BY (SELECT 1 FROM w) ORDER BY (SELECT 1 FROM x) LIMIT (SELECT n FROM y)
=> result from s, u, v, w, x, y
   a <- s.a?, u.a?
   join <- s.k, v.k
   order <- y.n

-- an alias used in the next column
CREATE TABLE o AS SELECT a + 1 AS b, b * 2 AS c FROM (SELECT a FROM s) x
=> o replace from s
   b <- s.a
   c <- s.a

-- a rename of a table from elsewhere
ALTER TABLE d.a RENAME TO b
=> d.b replace from d.a
   * by name <- d.a.*

-- a comparison with any
DELETE FROM t WHERE a > ALL (SELECT b FROM s) OR (c, d) IN (SELECT e, f FROM u)
=> t merge from s, u
   filter <- s.b, t.a, t.c, t.d, u.e, u.f

-- the same table in two schemas
CREATE TABLE o AS SELECT a.s.x, b.s.y FROM a.s JOIN b.s ON a.s.k = b.s.k
=> o replace from a.s, b.s
   x <- a.s.x
   y <- b.s.y
   join <- a.s.k, b.s.k

-- an ordered union with a limit
CREATE TABLE o AS SELECT a, b FROM s UNION ALL SELECT c, d FROM u ORDER BY b LIMIT 1
=> o replace from s, u
   a <- s.a, u.c
   b <- s.b, u.d
   order <- s.b, u.d

-- a star beside USING
-- schema: a(k, x) b(y, k)
INSERT INTO t (p, q, r) SELECT * FROM b JOIN a USING (k)
=> t append from a, b
   p <- a.k, b.k
   q <- b.y
   r <- a.x
   join <- a.k, b.k

-- a dropped table is refilled
DROP TABLE t; CREATE TABLE t (a INT); INSERT INTO t SELECT b FROM s
=> t empty
=> t empty
=> t append from s
   a <- s.b
