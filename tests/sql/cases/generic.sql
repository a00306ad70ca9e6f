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
   m <- s.k, u.b:max, u.k
   n <- s.k:count, v.k:count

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

