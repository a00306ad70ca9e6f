-- replace and update
REPLACE INTO t (a) SELECT [b] FROM s; UPDATE OR IGNORE t SET a = ?1 WHERE c IN u
=> t merge from s
   a <- s.b
=> t merge from u
   filter <- t.c, u.*

-- a trigger
CREATE TRIGGER g AFTER INSERT ON t BEGIN INSERT INTO h (a) SELECT b FROM s; END; PRAGMA foreign_keys = ON
=> h append from s
   a <- s.b
