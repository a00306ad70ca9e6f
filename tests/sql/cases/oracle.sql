-- a PL/SQL block
DECLARE n NUMBER; CURSOR c IS SELECT a FROM s; BEGIN FOR r IN c LOOP INSERT INTO t (x, y) VALUES (r.a, q.nextval); END LOOP; COMMIT; END;
/
=> result from s
   filter <- s.a
=> t append from s
   x <- s.a
   filter <- s.a

-- merge with a delete clause
MERGE INTO t USING s ON (t.k = s.k) WHEN MATCHED THEN UPDATE SET t.a = s.a DELETE WHERE s.gone = 1 WHEN NOT MATCHED THEN INSERT (k) VALUES (s.k) WHERE s.ok = :1
=> t merge from s
   a <- s.a
   k <- s.k
   filter <- s.gone, s.ok
   join <- s.k, t.k

-- a hierarchy
CREATE TABLE o NOLOGGING AS SELECT id, LEVEL AS l, q'[it's]' AS c FROM s START WITH p IS NULL CONNECT BY PRIOR id = p
=> o replace from s
   id <- s.id
   filter <- s.id, s.p

-- a procedure with declarations
CREATE OR REPLACE PROCEDURE p (d IN DATE) IS n NUMBER := 0; BEGIN EXECUTE IMMEDIATE 'TRUNCATE TABLE t'; INSERT /*+ APPEND */ INTO t x (a) SELECT b FROM s@l, dual; DELETE u WHERE c; END p;
=> t merge
=> t append from s@l
   a <- s@l.b
=> u merge
   filter <- u.c

-- an update through a subquery
UPDATE (SELECT t.a, s.b FROM t JOIN s ON t.k = s.k) SET a = b
=> t merge from s
   a <- s.b
   join <- s.k, t.k

-- insert all from dual and an outer join
INSERT ALL INTO t (a) VALUES (1) INTO u (a) VALUES (2) SELECT * FROM dual; CREATE VIEW v AS SELECT s.a FROM s, w WHERE s.k = w.k(+) MINUS SELECT b FROM x WITH READ ONLY
=> t append
=> u append
=> v view from s, w, x
   a <- s.a
   filter <- s.k, w.k
   set_operation <- s.a, x.b
