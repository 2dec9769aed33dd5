"""What an analysis is asked, and what it answers."""

from __future__ import annotations

import copy
import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from stepscope._native import analyses
from stepscope.memory._core import checked


class MemoryPoolKey(NamedTuple):
    device_index: int
    pool_id: tuple[int, int]


class MemoryObservationKey(NamedTuple):
    device_index: int
    pool_id: tuple[int, int]
    stream: int


@dataclass(frozen=True)
class MemoryDisplayOptions:
    """How much text and HTML show. JSON and CSV always have everything."""

    stack_depth: int = 2
    limit: int = 20

    def __post_init__(self) -> None:
        if self.stack_depth < 1 or self.limit < 1:
            raise ValueError("stack_depth and limit must be at least 1")


@dataclass(frozen=True)
class MemoryAttributionOptions:
    stacks: bool = False
    events: bool = False
    lifetimes: bool = False
    display: MemoryDisplayOptions = MemoryDisplayOptions()


@dataclass(frozen=True)
class MemoryLifetimeOptions:
    display: MemoryDisplayOptions = MemoryDisplayOptions(stack_depth=4)


PoolMapping = Mapping[MemoryPoolKey, MemoryPoolKey]
DeviceMapping = Mapping[int, int]


def attribution_arguments(options: MemoryAttributionOptions | None) -> dict[str, Any]:
    chosen = options or MemoryAttributionOptions()
    return {"stacks": chosen.stacks, "events": chosen.events, "lifetimes": chosen.lifetimes, **vars(chosen.display)}


def map_arguments(
    pools: Mapping[str, PoolMapping | None], devices: Mapping[str, DeviceMapping | None]
) -> dict[str, Any]:
    """As the command line spells them. Both are keyed by their prefix."""

    def spell(key: MemoryPoolKey) -> str:
        device, (first, second) = key
        return f"{device}:{first},{second}"

    return {
        "pool_map": [f"{at}{spell(a)}={spell(b)}" for at, pairs in pools.items() for a, b in (pairs or {}).items()],
        "device_map": [f"{at}{a}={b}" for at, pairs in devices.items() for a, b in (pairs or {}).items()],
    }


class Row(dict[str, Any]):
    """A JSON object whose keys are also attributes."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"no {name}; there is {', '.join(self)}")
        return _as_rows(self[name])


def _as_rows(value: Any) -> Any:
    if isinstance(value, dict):
        return Row(value)
    return tuple(map(_as_rows, value)) if isinstance(value, list) else value


class MemoryReport:
    """The result of an analysis. Each key of its JSON is an attribute: `report.pools[0].delta_reserved_bytes`."""

    def __init__(self, name: str, **arguments: Any) -> None:
        self._name, self._request = name, arguments
        self._answer = Row(json.loads(analyses.render(self._analyse(), "json")))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._answer, name)

    def __str__(self) -> str:
        return self.to_text()

    def _analyse(self, **display: Any) -> object:
        request = json.dumps(self._request | display, allow_nan=False)
        return checked(analyses.analyse("memory", self._name, request, ()))

    def _shown(self, include_unchanged: bool, depth: str, limit: int | None, stack_depth: int | None) -> object:
        if depth not in ("device", "pool", "stream"):
            raise ValueError(f"depth is {depth!r}, not 'device', 'pool' or 'stream'")
        display = MemoryDisplayOptions(
            self._request.get("stack_depth", 2) if stack_depth is None else stack_depth,
            self._request.get("limit", 20) if limit is None else limit,
        )
        return self._analyse(**vars(display), only_changed=not include_unchanged, depth=depth)

    def to_dict(self) -> dict[str, Any]:
        return copy.deepcopy(dict(self._answer))

    def to_text(
        self,
        *,
        include_unchanged: bool = True,
        depth: str = "stream",
        limit: int | None = None,
        stack_depth: int | None = None,
    ) -> str:
        return analyses.render(self._shown(include_unchanged, depth, limit, stack_depth), "text")

    def to_html(
        self,
        *,
        include_unchanged: bool = True,
        depth: str = "stream",
        limit: int | None = None,
        stack_depth: int | None = None,
    ) -> str:
        return analyses.render(self._shown(include_unchanged, depth, limit, stack_depth), "html")

    def write(
        self,
        output_dir: str | os.PathLike[str],
        *,
        overwrite: bool = False,
        include_unchanged: bool = True,
        depth: str = "stream",
        limit: int | None = None,
        stack_depth: int | None = None,
    ) -> dict[str, Path]:
        """Writes report.txt, report.json, report.html and the CSV files, and returns their paths by name."""
        report = self._shown(include_unchanged, depth, limit, stack_depth)
        answer = checked(analyses.write_report(report, os.fspath(output_dir), overwrite))
        return {path.name: path for path in map(Path, json.loads(answer)["written"])}
