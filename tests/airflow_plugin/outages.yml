# Cases for test_outages.py. The expected verdicts are model-labelled.

plain_sql:
  up: [sql: "INSERT INTO {s}.raw SELECT * FROM {s}.src"]
  expect: block

# Failures that harm no reader

function_definition:
  up:
    - sql: "INSERT INTO {s}.raw SELECT * FROM {s}.src"
    - sql: CREATE OR REPLACE FUNCTION {s}.load() RETURNS void LANGUAGE sql AS $$ INSERT INTO {s}.raw SELECT * FROM {s}.src $$
  break: DROP FUNCTION {s}.load(); CREATE FUNCTION {s}.load() RETURNS int LANGUAGE sql AS 'SELECT 1'
  expect: proceed
failed_purge:
  setup: CREATE TABLE {s}.cutoff (id int); INSERT INTO {s}.cutoff VALUES (0)
  up:
    - sql: "INSERT INTO {s}.raw SELECT * FROM {s}.src"
    - sql: "DELETE FROM {s}.raw WHERE id < (SELECT id FROM {s}.cutoff)"
  break: INSERT INTO {s}.cutoff VALUES (0)
  expect: warn or proceed
shared_watermark:
  setup: CREATE TABLE {s}.watermark (job text, id int); INSERT INTO {s}.watermark VALUES ('a', 0), ('b', 0)
  up:
    - sql:
        - INSERT INTO {s}.raw SELECT * FROM {s}.src WHERE id > (SELECT id FROM {s}.watermark WHERE job = 'a')
        - UPDATE {s}.watermark SET id = (SELECT max(id) - 1 FROM {s}.raw) WHERE job = 'a'
  reader:
    - sql:
        - INSERT INTO {s}.mart SELECT * FROM {s}.src WHERE id > (SELECT id FROM {s}.watermark WHERE job = 'b')
        - UPDATE {s}.watermark SET id = (SELECT max(id) - 1 FROM {s}.mart) WHERE job = 'b'
  expect: warn or proceed
