-- array join and scalar CTEs
CREATE TABLE o ENGINE = MergeTree ORDER BY k AS WITH a + 1 AS n SELECT e, n, uniqExact(u) AS c FROM s FINAL ARRAY JOIN l AS e PREWHERE p GROUP BY e, n
=> o replace from s
   c <- s.u:count+uniqexact
   e <- s.l
   n <- s.a
   filter <- s.p
   group <- s.a, s.l
   join <- s.l

-- a view that feeds a table
CREATE MATERIALIZED VIEW m TO t AS SELECT a FROM s; ALTER TABLE t UPDATE a = b WHERE c; EXCHANGE TABLES x AND y; INSERT INTO z FORMAT CSV 1,"secret"
=> t append from s
   a <- s.a
=> t merge
   a <- t.b
   filter <- t.c
=> x replace from y
   * by name <- y.*
=> y replace from x
   * by name <- x.*
=> z append (positional)

