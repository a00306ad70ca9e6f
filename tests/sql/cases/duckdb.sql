-- files in and out
CREATE TABLE t AS FROM read_csv('s3://k:s@b/a.csv?x=1'); COPY (SELECT a FROM 'b.parquet') TO 'out/c.parquet' (FORMAT parquet)
=> t replace from s3://b/a.csv
   * by name <- s3://b/a.csv.*
=> file://./out/c.parquet append from file://./b.parquet
   a <- file://./b.parquet.a

-- friendly SQL
-- schema: s(k, a, b)
CREATE TABLE o AS SELECT k, a.lower() AS l, max(COLUMNS('^b')), [x + 1 FOR x IN a] AS m FROM s GROUP BY ALL
=> o replace from s
   b <- s.b:max
   k <- s.k
   l <- s.a:lower
   m <- s.a
   group <- s.a, s.k

-- pivot and unpivot statements
-- schema: s(k, a, b)
CREATE TABLE o AS PIVOT s ON a USING sum(b); CREATE TABLE p AS UNPIVOT s ON a, b INTO NAME n VALUE v
=> o replace from s
   * <- s.b:sum
   k <- s.k
   group <- s.a, s.k
=> p replace from s
   k <- s.k
   v <- s.a, s.b
   filter <- s.a, s.b

-- insert by name
-- schema: t(a, b)
INSERT OR REPLACE INTO t BY NAME SELECT x AS b FROM s
=> t merge from s
   b <- s.x

-- an attached database
ATTACH 'other.duckdb' AS o; CREATE TABLE o.t AS SELECT a FROM s; COPY t FROM 'a.csv' (HEADER); CREATE MACRO m(x) AS x + 1
=> o.main.t replace from s
   a <- s.a
=> t append from file://./a.csv
   * <- file://./a.csv.*

-- a registered frame and prefix aliases
CREATE OR REPLACE TABLE t AS SELECT x: a, unnest(l) FROM df WHERE b = $p AND c = ?
=> t replace from df
   * <- df.l:unnest
   x <- df.a
   filter <- df.b, df.c
   join <- df.l
