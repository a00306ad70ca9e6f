from downwind.capture.notebook import MAX_STATEMENTS, Notebook


def test_a_loop_is_noted_once_and_does_not_crowd_out_what_follows():
    notebook = Notebook()
    for n in range(MAX_STATEMENTS + 1):
        notebook.ran("db", f"INSERT INTO t VALUES ({n}, 'row {n}')")
        notebook.ran("db", f"UPDATE t SET a = 'x{n}' WHERE id = {n}")
    notebook.ran("db", "INSERT INTO t VALUES ((SELECT max(a) FROM s))")
    assert (len(notebook.statements), notebook.overflowed) == (3, False)


def test_past_the_limit_it_says_so():
    notebook = Notebook()
    for n in range(MAX_STATEMENTS + 1):
        notebook.ran("db", f"SELECT * FROM t{n}")
    assert (len(notebook.statements), notebook.overflowed) == (MAX_STATEMENTS, True)
