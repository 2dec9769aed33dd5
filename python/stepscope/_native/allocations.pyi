from typing import Any

def start(stacks: bool, history_entries: int, /) -> str | None:
    """Tracks the CPU tensors made from now on. Returns None, or why it cannot. A later call changes the settings."""

def snapshot() -> dict[str, Any]:
    """In the shape of torch.cuda.memory._snapshot(), with the CPU as device 0."""

def counters() -> tuple[int, int]:
    """Live bytes, and the most there have been."""

def count_events() -> int:
    """How many allocations and frees there have been while a history was kept."""

def events() -> list[tuple[int, int]]:
    """That history, oldest first: an address, and the bytes that it gained."""

def profile(glue: object, /) -> None:
    """Records memory at each phase boundary, asking `glue` what only PyTorch knows."""

def label(part: str, addresses: list[int], /) -> None:
    """Says that these allocations are "parameters", "gradients" or "optimizer_state"."""

def origin(address: int, /) -> tuple[int, int]:
    """The stack that made an allocation, and its bytes; zeros if it is not known."""

def batch(loader: int, /) -> None:
    """Tells `profile` that a loader gave a batch."""

def exit_without_destructors() -> None:
    """When this process exits, the destructors of the libraries that are loaded by now do not run."""
