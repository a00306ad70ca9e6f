"""The plugin, in a real pytest on a few small tests."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
TESTS = """
import pytest

def test_plain(): pass

def test_skipped(): pytest.skip("There is no server.")

@pytest.mark.browser
def test_page(): pass

@pytest.mark.browser
@pytest.mark.suite("main")
def test_story(): pass
"""


@pytest.fixture
def run(tmp_path):
    (tmp_path / "pytest.ini").write_text("[pytest]\naddopts = -p tests.ci.suites\nmarkers = browser")
    (tmp_path / "test_some.py").write_text(TESTS)
    (tmp_path / "test_absent.py").write_text("import pytest\npytest.importorskip('absent')")

    def run(*arguments, ci=""):
        environment = os.environ | {"CI": ci, "PYTHONPATH": str(ROOT), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        return subprocess.run(
            [sys.executable, *arguments], env=environment, capture_output=True, text=True, check=False
        )

    return run


def test_only_the_named_suite_runs_and_a_test_may_skip_outside_ci(run):
    done = run("-m", "pytest", "--suite", "main")
    assert (done.returncode, "2 passed, 2 skipped, 1 deselected" in done.stdout) == (0, True), done.stdout


def test_a_skipped_test_or_file_fails_in_ci(run):
    done = run("-m", "pytest", "--continue-on-collection-errors", ci="true")
    assert (done.returncode, "1 failed, 3 passed, 1 error" in done.stdout) == (1, True), done.stdout
    assert "A test may not be skipped in CI. Skipped: There is no server." in done.stdout


def test_a_changed_test_file_calls_for_the_suites_of_its_tests(run):
    code = "from tests.ci.changes import *; print(*sorted(suites_of_test_files(['test_some.py'])['test_some.py']))"
    assert run("-c", code).stdout == "main web\n"
