"""Trains a library's model: `libraries.py NAME [OPTION...]`. It first prints what FlopCounterMode counts in a step."""

import os
import sys

import torch
from torch.utils.flop_counter import FlopCounterMode

name, *options = sys.argv[1:]
torch.manual_seed(0)
torch.set_num_threads(1)
if "RANK" in os.environ:
    torch.distributed.init_process_group("gloo")

if name in ("llama", "gpt2", "bert"):
    import transformers

    length = 512 if "long" in options else 64
    attention = "eager" if "eager" in options else "sdpa"
    sizes = {"vocab_size": 2000, "hidden_size": 192, "num_hidden_layers": 3, "num_attention_heads": 4}
    extra = {"intermediate_size": 512, "num_key_value_heads": 2} if name == "llama" else {}
    config = transformers.AutoConfig.for_model(name, **sizes, **extra, use_cache=False, is_decoder=True)
    model = transformers.AutoModelForCausalLM.from_config(config, attn_implementation=attention)  # built
    if "checkpoint" in options or "reentrant" in options:
        model.gradient_checkpointing_enable({"use_reentrant": "reentrant" in options})
    if "lora" in options:
        import peft

        model = peft.get_peft_model(model, peft.LoraConfig(target_modules=["q_proj", "v_proj"]))

    def loss_of(model):
        tokens = torch.randint(2000, (max(1, 256 // length), length))
        return model(input_ids=tokens, labels=tokens).loss  # called
else:
    if name.startswith("torchvision"):
        import torchvision

        model = torchvision.models.get_model(name.partition(":")[2], num_classes=10)
    else:
        import timm

        model = timm.create_model(name, num_classes=10, **({"img_size": 96, "depth": 4} if "vit" in name else {}))

    def loss_of(model):
        return torch.nn.functional.cross_entropy(model(torch.randn(4, 3, 96, 96)), torch.randint(10, (4,)))  # called


model.train()
with FlopCounterMode(display=False) as counter:
    loss_of(model).backward()
print(counter.get_total_flops(), flush=True)

if "ddp" in options:
    model = torch.nn.parallel.DistributedDataParallel(model)
if "fsdp" in options:
    from torch.distributed.fsdp import fully_shard

    model.zero_grad()
    mesh = torch.distributed.init_device_mesh("cpu", (torch.distributed.get_world_size(),))
    for part in (*model.model.layers, model):
        fully_shard(part, mesh=mesh)
optimizer = torch.optim.AdamW([each for each in model.parameters() if each.requires_grad], 1e-4, fused=True)
while True:
    optimizer.zero_grad()
    with torch.autocast("cpu", enabled="autocast" in options):
        loss = loss_of(model)
    loss.backward()
    torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()
