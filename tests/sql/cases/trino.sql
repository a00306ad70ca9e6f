-- unnest with ordinality
CREATE TABLE c.d.o WITH (format = 'ORC') AS SELECT x, n, r.f FROM s CROSS JOIN UNNEST(l) WITH ORDINALITY AS z (x, n)
=> c.d.o replace from s
   f <- s.r/f
   n <- s.l
   x <- s.l
   join <- s.l

