# Cases for test_outages.py. The expected verdicts are model-labelled.

plain_sql:
  up: [sql: "INSERT INTO {s}.raw SELECT * FROM {s}.src"]
  expect: block
