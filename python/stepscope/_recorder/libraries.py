"""Where libraries save checkpoints, write logs and evaluate. Each is hooked only if the script imports it."""

from __future__ import annotations

import functools

from stepscope import _native

TYPE_CHECKING = False
if TYPE_CHECKING:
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

for _lightning in ("lightning.pytorch", "pytorch_lightning"):
    HOOKS[f"{_lightning}.trainer.trainer"] = {"Trainer.save_checkpoint": "save"}
    HOOKS[f"{_lightning}.loops.evaluation_loop"] = {"_EvaluationLoop.run": "evaluation"}
    CONFIGURATIONS[f"{_lightning}.trainer.connectors.accelerator_connector"] = "_AcceleratorConnector.__init__"


def install(patcher: Patcher, notes: Notes) -> None:
    def hook(roles: dict[str, str], module: Any) -> None:
        for path, role in roles.items():
            patcher.patch(module, path, role)

    def watch_configuration(path: str, module: Any) -> None:
        def note(*_: object) -> None:
            notes.set("framework", {"name": module.__name__.partition(".")[0]}, _native.stack())

        patcher.patch(module, path, "observe", note)

    for name, roles in HOOKS.items():
        patcher.when_imported(name, functools.partial(hook, roles))
    for name, path in CONFIGURATIONS.items():
        patcher.when_imported(name, functools.partial(watch_configuration, path))
