"""DataLoader: its hooks and its settings."""

from __future__ import annotations

import itertools
import weakref

from stepscope import _native
from stepscope._origin import is_user_file
from stepscope._recorder import padding
from stepscope._recorder.batch_copies import BatchCopies
from stepscope._recorder.frames import callers

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Any

    from stepscope._recorder.notes import Notes
    from stepscope._recorder.patching import Patcher

DEEPEST_DATASET = 4


def _constructed_by_user() -> bool:
    for frame in itertools.islice(callers(), 1, None):
        if is_user_file(frame.f_code.co_filename):
            return True
        if frame.f_code.co_name not in ("wrapper", "__init__"):  # Lightning's, a subclass's
            break
    return False


class Loaders:
    def __init__(self, torch: Any, patcher: Patcher, notes: Notes, has_device: Callable[[], bool]) -> None:
        self.rows: set[int] = set()
        self.copies = BatchCopies(torch, patcher, notes)
        self.on_new: Callable[[int, object], None] = lambda _number, _loader: None
        self._torch, self._notes, self._has_device = torch, notes, has_device
        self._settings: dict[int, tuple[dict[str, object], int]] = {}
        self._on_device: set[int] = set()
        self._sites: dict[int, int] = {}  # stacks, by the id of a loader that may be gone
        self._user_sites: dict[int, int] = {}  # by the id of its dataset
        self._numbers: dict[object, dict[int, weakref.ref[Any]]] = {}
        self._lengths: dict[int, int | None] = {}
        self._iterators: dict[int, weakref.ref[Any]] = {}
        self._sought_padding = False

        data, patch = torch.utils.data, patcher.patch
        patch(data, "DataLoader.__init__", "observe", self._constructed)
        patch(data, "DataLoader.__iter__", "start_pass", self._number)
        iterator = "dataloader._BaseDataLoaderIter"
        patch(data, f"{iterator}.__init__", "observe", self._label_iterator)
        patch(data, f"{iterator}.__next__", "batch", self._look_at, needed_for="the data phase")
        patch(data, "DataLoader._get_iterator", "observe", self._note_workers)
        patch(data, "_utils.worker._worker_loop", "worker", needed_for="stacks of DataLoader workers")
        for fetcher in ("_MapDatasetFetcher", "_IterableDatasetFetcher"):
            patch(data, f"_utils.fetch.{fetcher}.fetch", "fetch", needed_for="time in the dataset")

    @property
    def any_used(self) -> bool:
        return bool(self._numbers)

    def _constructed(self, _result: None, args: tuple[Any, ...], _kwargs: object) -> None:
        # Accelerate and Lightning build a loader again around the same dataset. The user's own call is the one to name.
        loader, stack = args[0], _native.stack()
        if _constructed_by_user():
            self._user_sites[id(loader.dataset)] = stack
        self._sites[id(loader)] = self._user_sites.get(id(loader.dataset), stack)

    def _number(self, loader: Any) -> int:
        """A loader that is built anew for each epoch takes over the number of the one that it replaces."""
        stack = self._sites.get(id(loader), 0)
        if id(loader) not in self._sites:  # it is older than the recorder, so the line that uses it must do
            stack = self._sites[id(loader)] = _native.stack()
        batch_size = loader.batch_size or getattr(loader.batch_sampler, "batch_size", None)
        alike = self._numbers.setdefault((stack, type(loader.dataset), batch_size), {})
        holders = {id(reference()): number for number, reference in alike.items()}
        number = holders.get(id(loader)) or holders.get(id(None)) or _native.add_loader(batch_size)
        alike[number] = weakref.ref(loader)
        iterable = isinstance(loader.dataset, self._torch.utils.data.IterableDataset)
        if id(loader) not in holders:
            self._lengths[number] = None if iterable else self._length(loader)
            self.on_new(number, loader)
            rows = ((self._lengths[number] or 0) - 1) * (batch_size or 1)
            if rows > 0 and self._has_device() and self._holds_device_rows(loader.dataset, rows):
                self._on_device.add(number)
        settings = {
            "id": number,
            "dataset": type(loader.dataset).__name__,
            "iterable": iterable,
            "batch_size": batch_size,
            "len": self._lengths[number],
        }
        for name in ("num_workers", "pin_memory", "persistent_workers", "prefetch_factor", "drop_last"):
            settings[name] = getattr(loader, name, None)
        self._settings[number] = settings, stack
        self._note(number)
        return number

    def _note(self, number: int) -> None:
        settings, stack = self._settings[number]
        self._notes.set("loader", {**settings, "on_device": number in self._on_device}, stack)

    def _holds_device_rows(self, value: Any, rows: int, depth: int = DEEPEST_DATASET) -> bool:
        """Whether a device has so long a tensor of its, which is then the data. None of the script's code runs."""
        kind = type(value)
        if issubclass(kind, self._torch.Tensor):
            return not (value.is_cpu or value.is_meta or value.is_nested) and value.shape[:1] >= (rows,)
        if self._torch.utils.data.Dataset in kind.__mro__ and kind.__dictoffset__:
            value = object.__getattribute__(value, "__dict__")
        elif kind not in (dict, list, tuple):
            return False
        parts = list(itertools.islice(value.values(), 64)) if type(value) is dict else value[:2]
        return depth > 0 and any(self._holds_device_rows(part, rows, depth - 1) for part in parts)

    def _length(self, loader: Any) -> int | None:
        # Only PyTorch's own samplers are asked: another's __len__ may take long, or draw random numbers.
        samplers = loader.batch_sampler, getattr(loader.batch_sampler, "sampler", None)
        if not all(type(sampler).__module__.startswith("torch.utils.data.") for sampler in samplers):
            return None
        try:
            return len(loader)
        except Exception:  # PyTorch will meet it too, and tell the script
            return None

    def _label_iterator(self, _result: None, args: tuple[Any, ...], kwargs: Any) -> None:
        number = self._number(args[1] if len(args) > 1 else kwargs["loader"])
        _native.add_iterator(args[0], number)
        self._iterators[number] = weakref.ref(args[0])

    def adopt(self, loader: Any, iterator: Any) -> None:
        """For one that is older than the recorder. Its workers were not started now, and have no recorder."""
        self._sites[id(loader)] = 0
        self._label_iterator(None, (iterator, loader), None)

    def passes(self) -> Iterator[tuple[int, int, int]]:
        """Each loader's number, its length, and the batches that it has given in this pass."""
        for number, iterator in self._iterators.items():
            if length := self._lengths[number]:
                yield number, length, getattr(iterator(), "_num_yielded", 0)

    def workers(self) -> tuple[int, bool]:
        """The most that a pass is using, and whether all of some pass's are busy while batches of theirs wait."""
        most, lives_on_stock = 0, False
        for reference in self._iterators.values():
            iterator: Any = reference()
            count = len(getattr(iterator, "_workers", ()))
            if not count or getattr(iterator, "_shutdown", False):
                continue
            try:
                queued, owed = iterator._data_queue.qsize(), iterator._tasks_outstanding
                waiting = queued + sum(len(task) > 1 for task in iterator._task_info.values())
            except (AttributeError, NotImplementedError):  # another version's names, or macOS's queues
                return count, True
            most = max(most, count if owed else 0)
            lives_on_stock |= waiting > 0 and owed - queued >= count
        return most, lives_on_stock

    def _note_workers(self, iterator: object, _args: object, _kwargs: object) -> None:
        if pids := [worker.pid for worker in getattr(iterator, "_workers", ())]:
            self._notes.event("workers", {"loader": _native.loader_of(iterator), "pids": pids})

    def _look_at(self, loader: int, batch: Any, rows: int, width: int, tokens: int, longest: int) -> None:
        """`rows` is 0 unless the batch's tokens were counted."""
        tensors = [
            tensor for tensor in _native.batch_tensors(batch) if type(tensor) is self._torch.Tensor and tensor.dim()
        ]
        if loader in self._settings and loader not in self._on_device and self._has_device():
            if any(not (tensor.is_cpu or tensor.is_meta) for tensor in tensors):
                self._on_device.add(loader)
                self._note(loader)
            elif not self._settings[loader][0]["pin_memory"]:
                self.copies.on_batch(loader, tensors)
        if not tensors or tensors[0].is_nested:
            return
        self.rows.add(len(tensors[0]))
        if not rows:
            return
        self._notes.event(
            "tokens", {"loader": loader, "rows": rows, "width": width, "tokens": tokens, "longest": longest}
        )
        if longest < width and not self._sought_padding:
            self._sought_padding = True
            for place in padding.padding_lines():
                self._notes.event("padding_call", place)
