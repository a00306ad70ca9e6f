"""Runs that wait on this machine's disk for a store that could not be reached."""

from __future__ import annotations

import hashlib
import logging
import os
import time
import uuid
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from sqlalchemy import URL

from downwind.errors import StoreError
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
        """Record the oldest runs, and only then remove their files. Returns how many it recorded."""
        paths = self.waiting()[:most]
        return self._drain(record, paths) if paths else 0

    def _drain(self, record: Callable[[Sequence[Run]], object], paths: Sequence[Path]) -> int:
        try:
            record([decode_run(path.read_bytes()) for path in paths])
        except StoreError:
            raise
        except Exception as error:  # one run that cannot be read or recorded must not stop the others for ever
            if len(paths) > 1:
                return sum(self._drain(record, [path]) for path in paths)
            with suppress(OSError):  # another process has drained it, or it is another user's
                aside = paths[0].rename(paths[0].with_suffix(".damaged"))
                log.warning("A spooled run cannot be recorded (%s), and was set aside: %s", type(error).__name__, aside)
            return 0
        for path in paths:
            path.unlink(missing_ok=True)
        return len(paths)
