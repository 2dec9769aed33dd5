"""A device that runs behind the host, as a GPU does. Importing it makes `torch.device("queued")`.

Tensors really are off the CPU (PyTorch's Python back end for PrivateUse1), autograd runs on the device's own thread,
and values are right. An operator returns at once and books time on one queue: `MATMUL_S` for a matrix product,
`OTHER_S` for the rest. Reading a value, a blocking copy and `synchronize` wait for the queue, as does a launch when it
is full. `torch.queued` offers what `torch.cuda` does for timing. The device is invisible to torch.profiler.
"""

import collections
import time
import weakref

import torch
from torch.utils._pytree import tree_map

MATMUL_S, OTHER_S, QUEUE_DEPTH = 0.008, 0.00002, 256
MATMULS = {"mm", "addmm", "bmm"}
aten = torch.ops.aten

booked_s = 0.0  # all the work that was ever launched
ends = collections.deque([0.0], maxlen=QUEUE_DEPTH)  # when each recent launch finishes, on time.monotonic's clock


def wait_until(moment):
    time.sleep(max(0, moment - time.monotonic()))


def launch(seconds):
    global booked_s
    if len(ends) == QUEUE_DEPTH and ends[0] > time.monotonic():
        wait_until(ends[0])
    ends.append(max(ends[-1], time.monotonic()) + seconds)
    booked_s += seconds


def busy_s():
    """How long the device has worked so far."""
    return booked_s - max(0, ends[-1] - time.monotonic())


class Event:
    def __init__(self, enable_timing=False, blocking=False):
        self.moment = None

    def record(self, stream=None):
        self.moment = max(ends[-1], time.monotonic())

    def query(self):
        return self.moment is None or self.moment <= time.monotonic()

    def synchronize(self):
        wait_until(self.moment or 0)

    def elapsed_time(self, end):
        if not (self.query() and end.query()):
            raise RuntimeError("Both events must be completed before calculating elapsed time.")
        return 1e3 * (end.moment - self.moment)


class Backend(torch.utils.backend_registration._DummyBackendModule):
    Event = Event
    last_reading = time.monotonic(), 0.0

    def synchronize(self, device=None):
        wait_until(ends[-1])

    def get_amp_supported_dtype(self):
        return [torch.float16, torch.bfloat16]

    def utilization(self, device=None):
        """The percentage of the time since the last call in which the device worked."""
        (then, before), self.last_reading = self.last_reading, (time.monotonic(), busy_s())
        return round(100 * (self.last_reading[1] - before) / (self.last_reading[0] - then))


torch.utils.backend_registration._setup_privateuseone_for_python_backend("queued", Backend())


def point_at(tensor, host):
    values = host.untyped_storage()
    storage = torch._C._construct_storage_from_data_pointer(values.data_ptr(), tensor.device, values.nbytes())
    storage.values = values
    layout = host.storage_offset(), host.shape, host.stride()
    return view(aten.set_.source_Storage_storage_offset, tensor, storage, *layout)


def to_device(host):
    return point_at(torch._C._acc.create_empty_tensor((0,), host.dtype), host)


def to_host(value):
    if isinstance(value, torch.device):
        return torch.device("cpu")
    if not isinstance(value, torch.Tensor) or value.is_cpu:
        return value
    empty = torch.empty(0, dtype=value.dtype)
    if not value.numel():
        return empty.new_empty(value.shape)
    return empty.set_(value.untyped_storage().values, value.storage_offset(), value.shape, value.stride())


def view(operator, *args, **kwargs):
    return operator.redispatch(torch._C.DispatchKeySet(torch._C.DispatchKey.CPU), *args, **kwargs)


def run(operator, *args, **kwargs):
    if operator.is_view:
        return view(operator, *args, **kwargs)
    name = operator.overloadpacket.__name__
    if not name.startswith("empty"):
        launch(MATMUL_S if name in MATMULS else OTHER_S)
    originals = {}

    def lend(value):
        host = to_host(value)
        originals[id(host)] = value, host
        return host

    def give_back(value):
        if not isinstance(value, torch.Tensor):
            return value
        if id(value) not in originals:
            return to_device(value)
        original = originals[id(value)][0]
        return original if original.shape == value.shape else point_at(original, value)  # an `out=` that has grown

    return tree_map(give_back, operator(*tree_map(lend, args), **tree_map(lend, kwargs)))


def copy(source, target, non_blocking=False):
    launch(OTHER_S)
    if source.is_cpu != target.is_cpu and not non_blocking:
        wait_until(ends[-1])
    to_host(target).copy_(to_host(source))
    return target


def read(tensor):
    wait_until(ends[-1])
    return to_host(tensor).item()


fallback, library = torch.library.Library("_", "IMPL"), torch.library.Library("aten", "IMPL")
fallback.fallback(run, "PrivateUse1")
library.impl("_copy_from", copy, "PrivateUse1")
library.impl("_local_scalar_dense", read, "PrivateUse1")
for finalizer in weakref.finalize._registry:  # a real device still works in the handlers that run at exit
    finalizer.atexit &= all(finalizer.peek()[0] is not ours for ours in (fallback, library))
