-- unnest with ordinality
CREATE TABLE c.d.o WITH (format = 'ORC') AS SELECT x, n, r.f FROM s CROSS JOIN UNNEST(l) WITH ORDINALITY AS z (x, n)
=> c.d.o replace from s
   f <- s.r/f
   n <- s.l
   x <- s.l
   join <- s.l

-- delete and merge
USE c.d; DELETE FROM t WHERE k IN (SELECT k FROM s); ALTER TABLE t EXECUTE optimize; INSERT INTO u (a) SELECT json_extract_scalar(j, '$.x.y') FROM s
=> c.d.t merge from c.d.s
   filter <- c.d.s.k, c.d.t.k
=> c.d.u append from c.d.s
   a <- c.d.s.j/x.y:json_extract_scalar
