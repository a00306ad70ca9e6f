-- several inserts from one source
FROM s INSERT OVERWRITE TABLE a SELECT x WHERE f INSERT INTO b PARTITION (d = '1') SELECT y
=> a replace from s (positional)
   x <- s.x
   filter <- s.f
=> b append from s (positional)
   y <- s.y

-- external tables and loads
CREATE EXTERNAL TABLE e (a STRING, m MAP<STRING, INT>) PARTITIONED BY (d STRING) STORED AS ORC LOCATION 's3a://b/e'; LOAD DATA INPATH '/x' OVERWRITE INTO TABLE t; INSERT OVERWRITE DIRECTORY '/o' ROW FORMAT DELIMITED SELECT a FROM e
=> e view from s3://b/e
   a <- s3://b/e.a
   d <- s3://b/e.d
   m <- s3://b/e.m
=> t replace from file:///x
   * <- file:///x.*
=> file:///o replace from e (positional)
   a <- e.a

-- a partition is exchanged
ALTER TABLE a EXCHANGE PARTITION (d = '1') WITH TABLE b; ALTER TABLE a ADD IF NOT EXISTS PARTITION (d = '2'); ALTER TABLE a DROP IF EXISTS PARTITION (d = '3')
=> a merge from b
   * by name <- b.*
=> a merge
