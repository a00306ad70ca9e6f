"""Which suites a change calls for, in real repositories."""

import re
import shutil
import subprocess
import tomllib
from fnmatch import fnmatchcase
from pathlib import Path

import pytest
from tests.ci.changes import EVERY_SUITE, LAST_PASSED, TABLE, choose_suites, suites_for_path
from tests.ci.suites import OWN_COMMAND, SLOWER

ROOT = Path(__file__).parents[2]
ROWS = tomllib.loads((ROOT / TABLE).read_text())


def git(*arguments):
    command = ["git", "-c", "user.name=t", "-c", "user.email=t@example.com", *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


def commit(path, text="changed"):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)
    git("add", ".")
    git("commit", "-m", f"Change {path}")
    return git("rev-parse", "HEAD")


@pytest.fixture
def first_commit(tmp_path, monkeypatch):
    """Make a repository with the real table, and work in it."""
    monkeypatch.delenv("CI_BASE", raising=False)
    git("init", "-b", "main", "origin")
    monkeypatch.chdir(tmp_path / "origin")
    commit("src/web/page.ts", "first")
    return commit(TABLE, (ROOT / TABLE).read_text())


@pytest.fixture
def clone(tmp_path, monkeypatch):
    def clone(*options):
        git("clone", *options, (tmp_path / "origin").as_uri(), tmp_path / "clone")
        monkeypatch.chdir(tmp_path / "clone")

    return clone


def test_a_fresh_clone_of_main_runs_what_has_changed_since_everything_passed(first_commit, clone):
    commit(LAST_PASSED, first_commit)
    commit("src/web/page.ts")
    commit("docs/page.md")
    clone()
    assert choose_suites() == {"web": "src/web/page.ts has changed"}


def test_a_branch_runs_what_it_has_changed_whether_committed_or_not(first_commit, clone):
    clone()
    commit("src/downwind/alerts/rules.py")
    Path("src/downwind/extras.py").touch()
    git("mv", "src/web/page.ts", "page.md")
    assert set(choose_suites()) == {"postgres", "install", "web"}


@pytest.mark.parametrize("record", [None, "", "0" * 40, "--all"])
def test_everything_runs_without_a_record_of_a_commit(first_commit, clone, record):
    if record is not None:
        commit(LAST_PASSED, record)
    clone()
    assert tuple(choose_suites()) == EVERY_SUITE


def test_everything_runs_in_a_clone_that_is_too_shallow(first_commit, clone):
    commit(LAST_PASSED, first_commit)
    clone("--depth=1")
    assert tuple(choose_suites()) == EVERY_SUITE


def test_everything_runs_outside_a_repository(first_commit):
    commit(LAST_PASSED, first_commit)
    shutil.rmtree(".git")
    assert tuple(choose_suites()) == EVERY_SUITE


@pytest.mark.parametrize(("base", "suites"), [("HEAD", ()), ("HEAD~1", ("web",)), ("absent", EVERY_SUITE)])
def test_a_named_base_comes_before_the_record(first_commit, monkeypatch, base, suites):
    commit(LAST_PASSED, first_commit)
    commit("src/web/page.ts")
    monkeypatch.setenv("CI_BASE", base)
    assert tuple(choose_suites()) == suites


@pytest.mark.parametrize(
    "path", ["Makefile", "requirements.lock", ".ci/run", str(TABLE), "tests/conftest.py", "src/downwind/new/part.py"]
)
def test_a_shared_or_unknown_path_calls_for_every_suite(path):
    assert suites_for_path(path, ROWS) == set(EVERY_SUITE)


def test_each_row_of_the_table_matches_a_file_and_names_real_suites():
    paths = git("-C", ROOT, "ls-files", "--cached", "--others", "--exclude-standard").splitlines()
    assert [pattern for pattern in ROWS if not any(fnmatchcase(path, pattern) for path in paths)] == []
    assert set().union(*ROWS.values()) == set(EVERY_SUITE)


def test_the_makefile_knows_every_suite():
    lists = dict(re.findall(r"^(SLOWER|OWN_COMMAND) := (.*)$", (ROOT / "Makefile").read_text(), re.MULTILINE))
    assert lists == {"SLOWER": " ".join(SLOWER), "OWN_COMMAND": " ".join(OWN_COMMAND)}
