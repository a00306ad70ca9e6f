"""Acting on a module once a task has imported it. Importing every driver ourselves would cost seconds."""

from __future__ import annotations

import sys
from collections.abc import Callable
from contextlib import suppress
from importlib.machinery import ModuleSpec, SourceFileLoader
from types import ModuleType
from typing import Any


class _Watcher:
    """A finder that finds nothing itself. It adds a last step to the loading of the modules that it waits for."""

    def __init__(self) -> None:
        self.waiting: dict[str, Callable[[Any], object]] = {}

    def find_spec(self, name: str, path: Any = None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name not in self.waiting:
            return None
        others = (finder for finder in sys.meta_path if finder is not self and hasattr(finder, "find_spec"))
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        # Other kinds of loader are shared by many modules.
        if spec and isinstance(spec.loader, SourceFileLoader):
            load = spec.loader.exec_module

            def exec_module(module: ModuleType) -> None:
                load(module)
                self.loaded(name, module)

            vars(spec.loader)["exec_module"] = exec_module
        return spec

    def loaded(self, name: str, module: ModuleType) -> None:
        with suppress(Exception):
            self.waiting.pop(name)(module)


_watcher = _Watcher()


def when_imported(name: str, act: Callable[[Any], object]) -> None:
    """Call `act` with the module, now or as its import ends. A failure of `act` never fails the import."""
    _watcher.waiting[name] = act
    if (module := sys.modules.get(name)) is not None:
        _watcher.loaded(name, module)
    elif _watcher not in sys.meta_path:
        sys.meta_path.insert(0, _watcher)
