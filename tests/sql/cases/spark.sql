-- buckets and a query without AS
CREATE TABLE o USING parquet CLUSTERED BY (a) INTO 5 BUCKETS SELECT a FROM s; WITH c (SELECT b FROM u) INSERT OVERWRITE t SELECT b FROM c

-- hints and samples
INSERT INTO TABLE t SELECT /*+ BROADCAST(u) */ s.a FROM s TABLESAMPLE (1 PERCENT) LEFT ANTI JOIN u ON s.k = u.k CLUSTER BY a

-- an insert from a table and from first
INSERT INTO t TABLE s; INSERT INTO u FROM s SELECT a; INSERT OVERWRITE DIRECTORY USING parquet OPTIONS (path '/o') SELECT a FROM s

-- a map and a JSON tuple
CREATE TABLE o AS SELECT k, v, j.a FROM s LATERAL VIEW OUTER explode(m) x AS k, v LATERAL VIEW json_tuple(d, 'a') j AS a

