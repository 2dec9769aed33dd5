from typing import Literal

from stepscope._native.tensors import Answer

def analyse(
    family: Literal["memory", "tensors"], name: str, arguments: str, held: tuple[tuple[str, bytes], ...], /
) -> Answer:
    """The value is a report, for the two functions below. `held` has the payloads that are in no folder, by digest."""

def render(report: object, form: Literal["json", "text", "html"], /) -> str: ...
def write_report(report: object, folder: str, overwrite: bool, /) -> Answer: ...
