"""Runs that wait on this machine's disk for a store that could not be reached."""

from __future__ import annotations

import hashlib
import logging
import os
import time
import uuid
from collections.abc import Callable, Sequence
from pathlib import Path

from sqlalchemy import URL

from downwind.model.run import Run
from downwind.store.codec import decode_run, encode_run
from downwind.store.database import default_file, shown

log = logging.getLogger(__name__)


class Spool:
    """One file for each run, in a folder for each store. Recording is idempotent, so draining needs no lock."""

    def __init__(self, store: URL) -> None:
        root = Path(os.environ.get("DOWNWIND_SPOOL") or default_file().parent / "spool")
        self.folder = root / hashlib.sha256(shown(store).encode()).hexdigest()[:16]

    def add(self, run: Run) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        draft = self.folder / f"{time.time_ns()}-{uuid.uuid4().hex[:8]}.draft"
        with draft.open("w", encoding="utf-8") as file:
            file.write(encode_run(run))
            file.flush()
            os.fsync(file.fileno())
        draft.rename(draft.with_suffix(".json"))

    def waiting(self) -> list[Path]:
        return sorted(self.folder.glob("*.json"))

    def damaged(self) -> list[Path]:
        return sorted(self.folder.glob("*.damaged"))

    def drain(self, record: Callable[[Sequence[Run]], object], most: int) -> int:
        """Record the oldest runs, and only then remove their files."""
        runs: dict[Path, Run] = {}
        for path in self.waiting()[:most]:
            try:
                runs[path] = decode_run(path.read_bytes())
            except FileNotFoundError:
                continue
            except ValueError:
                log.warning(
                    "A spooled run cannot be read, and was set aside: %s", path.rename(path.with_suffix(".damaged"))
                )
        if runs:
            record(list(runs.values()))
        for path in runs:
            path.unlink(missing_ok=True)
        return len(runs)
