"""Choose the slower suites that a change calls for. `python -m tests.ci.changes` prints their names, and says why."""

import os
import subprocess
import sys
import tomllib
from contextlib import redirect_stdout
from fnmatch import fnmatchcase
from io import StringIO
from pathlib import Path

import pytest
from tests.ci.suites import OWN_COMMAND, SLOWER, suite_of

EVERY_SUITE = (*SLOWER, *OWN_COMMAND)
TABLE = Path(".ci/suites.toml")
LAST_PASSED = Path(".ci/last-passed")


def git(*arguments):
    """Return git's output, or None if it fails."""
    done = subprocess.run(["git", *arguments], capture_output=True, text=True, errors="replace", check=False)
    return done.stdout.strip() if done.returncode == 0 else None


def find_commit(name):
    return git("rev-parse", "--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}")


def find_base():
    """Return the commit that the change starts from, or None, together with where the answer came from."""
    if name := os.environ.get("CI_BASE"):
        return find_commit(name), "CI_BASE"
    # In a fresh clone origin/main is HEAD itself, which says nothing about what has been tested.
    fork = git("merge-base", "HEAD", "origin/main")
    if fork and fork != find_commit("HEAD"):
        return fork, "the merge base with origin/main"
    return find_commit(LAST_PASSED.read_text().strip()) if LAST_PASSED.exists() else None, str(LAST_PASSED)


def changed_paths(base):
    """Return the paths that differ from `base`, committed or not, or None if git cannot tell."""
    tracked = git("diff", "--name-only", "--no-renames", "-z", base, "--")
    untracked = git("ls-files", "--others", "--exclude-standard", "-z")
    if tracked is None or untracked is None:
        return None
    return sorted({*tracked.split("\0"), *untracked.split("\0")} - {""})


def suites_for_path(path, table):
    rows = [suites for pattern, suites in table.items() if fnmatchcase(path, pattern)]
    return set().union(*rows) if rows else set(EVERY_SUITE)


def suites_of_test_files(paths):
    """Return the suites that the tests of each file are in. If the files cannot be collected, that is every suite."""
    suites = {path: set() for path in paths}

    class Recorder:
        def pytest_itemcollected(self, item):
            suites[item.nodeid.partition("::")[0]].add(suite_of(item))

    with redirect_stdout(StringIO()):
        code = pytest.main(["--collect-only", *paths], plugins=[Recorder()]) if paths else pytest.ExitCode.OK
    collected = code in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED)
    return suites if collected else {path: set(EVERY_SUITE) for path in paths}


def choose_suites():
    """Return each suite to run, with the reason for it."""
    base, source = find_base()
    paths = changed_paths(base) if base else None
    if paths is None:
        return dict.fromkeys(EVERY_SUITE, f"{source} names no commit of this clone to compare with")
    print(f"{len(paths)} paths have changed since {base[:7]}, which is from {source}.", file=sys.stderr)

    table = tomllib.loads(TABLE.read_text())
    test_files = [path for path in paths if fnmatchcase(path, "tests/*test_*.py") and Path(path).exists()]
    own_suites = suites_of_test_files(test_files)
    reasons = {}
    for path in paths:
        for suite in suites_for_path(path, table) | own_suites.get(path, set()):
            reasons.setdefault(suite, f"{path} has changed")
    return {suite: reasons[suite] for suite in EVERY_SUITE if suite in reasons}


if __name__ == "__main__":
    chosen = choose_suites()
    for suite in EVERY_SUITE:
        print(f"  {suite}: {f'runs, as {chosen[suite]}' if suite in chosen else 'not needed'}", file=sys.stderr)
    print(*chosen)
