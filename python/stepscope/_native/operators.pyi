def diagnose(recording: bytes, folder: bytes, /) -> tuple[str, str]:
    """Takes the JSON that src/findings/operators/diagnosis.h describes. Returns JSON and a summary."""
