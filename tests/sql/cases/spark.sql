-- buckets and a query without AS
CREATE TABLE o USING parquet CLUSTERED BY (a) INTO 5 BUCKETS SELECT a FROM s; WITH c (SELECT b FROM u) INSERT OVERWRITE t SELECT b FROM c
=> o replace from s
   a <- s.a
=> t replace from u (positional)
   b <- u.b

-- hints and samples
INSERT INTO TABLE t SELECT /*+ BROADCAST(u) */ s.a FROM s TABLESAMPLE (1 PERCENT) LEFT ANTI JOIN u ON s.k = u.k CLUSTER BY a
=> t append from s, u (positional)
   a <- s.a
   join <- s.k, u.k

-- an insert from a table and from first
INSERT INTO t TABLE s; INSERT INTO u FROM s SELECT a; INSERT OVERWRITE DIRECTORY USING parquet OPTIONS (path '/o') SELECT a FROM s
=> t append from s (positional)
   * by name <- s.*
=> u append from s (positional)
   a <- s.a
=> file:///o replace from s (positional)
   a <- s.a

-- a map and a JSON tuple
CREATE TABLE o AS SELECT k, v, j.a FROM s LATERAL VIEW OUTER explode(m) x AS k, v LATERAL VIEW json_tuple(d, 'a') j AS a
=> o replace from s
   a <- s.d:json_tuple
   k <- s.m:explode
   v <- s.m:explode
   join <- s.d, s.m
