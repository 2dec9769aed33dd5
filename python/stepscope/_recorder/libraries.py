"""Where libraries save checkpoints, write logs and evaluate. Each is hooked only if the script imports it."""

from __future__ import annotations

import functools
import itertools

from stepscope import _native
from stepscope._recorder.frames import callers, only_users

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from stepscope._recorder.notes import Notes
    from stepscope._recorder.patching import Patcher


def _writer(name: str) -> dict[str, str]:
    kinds = "scalar scalars histogram image images figure text video audio embedding"
    return {f"{name}.flush": "log"} | {f"{name}.add_{kind}": "log_entry" for kind in kinds.split()}


# Module -> the function in it -> its role.
HOOKS: dict[str, dict[str, str]] = {
    "safetensors.torch": {"save_file": "save", "save_model": "save"},
    "safetensors.numpy": {"save_file": "save"},
    "torch.distributed.checkpoint.state_dict_saver": {"save": "save", "async_save": "save"},
    "accelerate.accelerator": {"Accelerator.save_state": "save", "Accelerator.save_model": "save"},
    "deepspeed.runtime.engine": {
        "DeepSpeedEngine.backward": "scale",
        "DeepSpeedEngine._take_model_step": "optimizer",  # ZeRO steps the real one for each group of parameters
        "DeepSpeedEngine.save_checkpoint": "save",
    },
    "transformers.modeling_utils": {"PreTrainedModel.save_pretrained": "save"},
    "transformers.trainer": {
        "Trainer._save_checkpoint": "save",
        "Trainer.evaluate": "evaluation",
        "Trainer.log": "log_entry",
    },
    "transformers.generation.utils": {"GenerationMixin.generate": "generation"},
    "stable_baselines3.common.evaluation": {"evaluate_policy": "evaluation"},
    "logging": {"Logger._log": "log_entry"},
    "loguru._logger": {"Logger._log": "log_entry"},
    "tqdm.std": {"tqdm.refresh": "log"},
    "rich.console": {"Console.print": "log"},
    "rich.live": {"Live.refresh": "log"},
    "torch.utils.tensorboard.writer": _writer("SummaryWriter"),
    "tensorboardX.writer": _writer("SummaryWriter"),
    "wandb.sdk.wandb_run": {"Run.log": "log_entry"},
    "mlflow.tracking.client": {"MlflowClient.log_batch": "log_entry", "MlflowClient.log_metric": "log_entry"},
}

# Calls that hold the settings which a framework then applies from inside its own code.
CONFIGURATIONS = {"transformers.training_args": "TrainingArguments.__post_init__"}

# The arguments of those calls that say how often a phase comes, the most telling first.
INTERVALS = {
    "evaluation": ("eval_steps", "val_check_interval", "check_val_every_n_epoch", "eval_strategy"),
    "checkpoint": ("save_steps", "save_strategy"),
    "logging": ("logging_steps", "log_every_n_steps", "logging_strategy"),
}
CELL_LINES_IN_A_FACT = 40
LONGEST_CELL_LINE = 250

for _lightning in ("lightning.pytorch", "pytorch_lightning"):
    HOOKS[f"{_lightning}.trainer.trainer"] = {"Trainer.save_checkpoint": "save"}
    HOOKS[f"{_lightning}.loops.evaluation_loop"] = {"_EvaluationLoop.run": "evaluation"}
    CONFIGURATIONS[f"{_lightning}.trainer.connectors.accelerator_connector"] = "_AcceleratorConnector.__init__"


def _interval_lines() -> Iterator[dict[str, object]]:
    """A stack gives only the first line of the user's call, which may have one for each argument."""
    import linecache

    frame = next(only_users(callers()), None)
    if frame is None:
        return
    file = frame.f_code.co_filename
    first, last, *_ = next(itertools.islice(frame.f_code.co_positions(), frame.f_lasti // 2, None), (0, 0))
    lines = {at: linecache.getline(file, at).partition("#")[0] for at in range(first or 1, (last or 0) + 1)}
    for phase, names in INTERVALS.items():
        if found := [at for name in names for at, line in lines.items() if name in line]:
            yield {"id": phase, "file": file, "line": found[0]}


def note_cell(notes: Notes, file: str, number: int, source: str) -> None:
    """IPython keeps a cell's source only in memory."""
    lines = [line.strip()[:LONGEST_CELL_LINE] for line in source.split("\n")]
    for at in range(0, len(lines), CELL_LINES_IN_A_FACT):
        piece = lines[at : at + CELL_LINES_IN_A_FACT]
        notes.event("cell", {"file": file, "number": number, "first_line": at + 1, "lines": piece})


def _cell_cached(notes: Notes, file: str, args: tuple[Any, ...], kwargs: Any) -> None:
    number = args[2] if len(args) > 2 else (kwargs or {}).get("number")
    if number and len(args) > 1:
        note_cell(notes, file, number, args[1])


def install(patcher: Patcher, notes: Notes) -> None:
    def hook(roles: dict[str, str], module: Any) -> None:
        for path, role in roles.items():
            patcher.patch(module, path, role)

    def watch_configuration(path: str, module: Any) -> None:
        def note(*_: object) -> None:
            notes.set("framework", {"name": module.__name__.partition(".")[0]}, _native.stack())
            for interval in _interval_lines():
                notes.set("interval", interval)

        patcher.patch(module, path, "observe", note)

    def watch_cells(module: Any) -> None:
        patcher.patch(module, "CachingCompiler.cache", "observe", functools.partial(_cell_cached, notes))

    def hook_overrides(_result: None, args: tuple[Any, ...], _kwargs: object) -> None:
        """TRL's trainers write a model card before they pass a checkpoint on, which can take as long."""
        patcher.patch(type(args[0]), "_save_checkpoint", "save")

    def watch_trainers(module: Any) -> None:
        patcher.patch(module, "Trainer.__init__", "observe", hook_overrides)

    patcher.when_imported("transformers.trainer", watch_trainers)
    patcher.when_imported("IPython.core.compilerop", watch_cells)
    for name, roles in HOOKS.items():
        patcher.when_imported(name, functools.partial(hook, roles))
    for name, path in CONFIGURATIONS.items():
        patcher.when_imported(name, functools.partial(watch_configuration, path))
