from typing import Any

def start(stacks: bool, history_entries: int, /) -> str | None:
    """Tracks the CPU tensors made from now on. Returns None, or why it cannot. A later call changes the settings."""

def snapshot() -> dict[str, Any]:
    """In the shape of torch.cuda.memory._snapshot(), with the CPU as device 0."""

def counters() -> tuple[int, int]:
    """Live bytes, and the most there have been."""

def profile(glue: object, /) -> None:
    """Records memory at each phase boundary, asking `glue` what only PyTorch knows."""

def label(part: str, addresses: list[int], /) -> None:
    """Says that these allocations are "parameters", "gradients" or "optimizer_state"."""
