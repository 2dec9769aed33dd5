def begin(out: bytes, label: str | None, sample_stacks: bool, /) -> tuple[object, bytes]:
    """Returns what `end` takes, and the path of the control block. Both raise OSError."""

def end(block: object, /) -> tuple[str, str, str]:
    """Returns the report as JSON, text and HTML."""
