"""The overlay library, under the code that really writes checkpoints."""

import pytest
from overlay_support import Sandbox


@pytest.mark.parametrize("started", [False, True])
def test_safetensors_which_renames_without_libc(tmp_path, started):
    pytest.importorskip("safetensors")
    box = Sandbox(tmp_path)
    box.add({"model.safetensors": "precious"})
    if started:
        box.start()
    box.python("""
        import signal, threading, numpy
        from safetensors.numpy import load_file, save_file
        def save(name, value):
            signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
            save_file({"w": numpy.full(3, value)}, name)
        saver = threading.Thread(target=save, args=("model.safetensors", 1))
        saver.start(); saver.join()
        assert load_file("model.safetensors")["w"].sum() == 3
        if os.fork() == 0:
            save("model.safetensors", 2); os._exit(0)
        os.wait()
        save("new.safetensors", 3)
        assert load_file("model.safetensors")["w"].sum() == 6
        assert sorted(os.listdir()) == ["model.safetensors", "new.safetensors"]
    """)
    assert box.created() == ([] if started else ["new.safetensors"])


def test_torch_save_a_memmap_and_loader_workers(tmp_path):
    box = Sandbox(tmp_path)
    box.add({"model.pt": "precious", "array.bin": "abcd"})
    box.python("""
        import numpy, torch
        start()
        for name in "model.pt", "new.pt":
            torch.save(torch.ones(3), name)
            assert torch.load(name).sum() == torch.load(name, mmap=True).sum() == 3
        array = numpy.memmap("array.bin", mode="r+"); array[0] = ord("z"); array.flush()
        assert read("array.bin") == "zbcd"
        for _ in range(2):
            assert sum(batch.sum() for batch in torch.utils.data.DataLoader(torch.ones(8), 2, num_workers=2)) == 8
    """)
    assert box.created() == []


@pytest.mark.full
def test_trainer_rotates_checkpoints(tmp_path):
    box = Sandbox(tmp_path)
    box.add({f"out/checkpoint-{step}/model.safetensors": "precious" for step in (1, 2)})
    box.variables["HF_HUB_OFFLINE"] = "1"
    box.python("""
        import torch
        from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainerCallback, TrainingArguments
        class FirstStep(TrainerCallback):
            def on_step_begin(self, *_, **__): start()
        config = GPT2Config(vocab_size=16, n_positions=8, n_embd=8, n_layer=1, n_head=1, bos_token_id=0, eos_token_id=0)
        model = GPT2LMHeadModel(config)
        rows = [{"input_ids": torch.arange(8), "labels": torch.arange(8)}] * 16
        arguments = TrainingArguments("out", max_steps=6, save_steps=2, save_total_limit=2, use_cpu=True, report_to=[])
        Trainer(model, arguments, train_dataset=rows, callbacks=[FirstStep()]).train()
        assert sorted(os.listdir("out")) == ["checkpoint-4", "checkpoint-6"]
        saved = GPT2LMHeadModel.from_pretrained("out/checkpoint-6")
        assert torch.equal(saved.lm_head.weight, model.lm_head.weight)
    """)
    assert box.created() == []
