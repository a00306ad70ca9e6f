-- unload and copy
UNLOAD ('SELECT a FROM s WHERE b = ''x''') TO 's3://b/o_' IAM_ROLE 'r'; COPY t FROM 's3://b/i' IAM_ROLE 'r' CSV
=> s3://b/o_ append from s
   a <- s.a
   filter <- s.b
=> t append from s3://b/i
   * <- s3://b/i.*

-- a staged merge
-- schema: t(k, a)
CREATE TEMP TABLE g (LIKE t); COPY g FROM 's3://b/i'; DELETE FROM t USING g WHERE t.k = g.k; INSERT INTO t SELECT * FROM g; DROP TABLE g
=> t merge from s3://b/i
   filter <- s3://b/i.*, t.k
=> t append from s3://b/i
   a <- s3://b/i.*
   k <- s3://b/i.*

-- append and a late-binding view
ALTER TABLE t APPEND FROM g; CREATE VIEW v AS SELECT o.a FROM d.s c, c.orders o WITH NO SCHEMA BINDING
=> t merge from g
   * by name <- g.*
=> v view from d.s
   a <- d.s.orders/a
   join <- d.s.orders

-- a procedure and a distribution key
CREATE TABLE o DISTKEY (a) SORTKEY (a) AS SELECT a, listagg(b, ',') WITHIN GROUP (ORDER BY c) AS l FROM s GROUP BY 1; MERGE INTO t USING s ON t.k = s.k REMOVE DUPLICATES
=> o replace from s
   a <- s.a
   l <- s.b:listagg, s.c:listagg
   group <- s.a
=> t merge from s
   * <- s.*
   join <- s.k, t.k
