def call(operation: str, request: str, pickle: bytes, /) -> tuple[str | None, str]:
    """Returns None and the answer as JSON, or the cause of a failure and its message."""
