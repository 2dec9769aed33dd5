from typing import Any, Literal, TypeAlias

Answer: TypeAlias = tuple[str | None, Any]
"""None and a value, or the cause of a failure and its message."""

def call(operation: Literal["open", "finish", "load", "read"], request: str, into: bytearray = ..., /) -> Answer: ...
