"""A window holds what a script does every so many steps, or its headline says that it does not."""

import pytest
from support import STEPS, profile, script, torch_script, two_ranks

AHEAD = ("--warmup-steps", 4, "--steps", 12, "--seconds", 0, "--profiler-steps", 0, "--look-ahead")

EVALUATE = """
def evaluate(seconds=0.2):
    with torch.no_grad():
        model.eval()
        for _ in range(2):
            model(X)
            time.sleep(seconds / 2)
        model(X)
        model.train()
optimizer = sgd()
"""

MARKED = """
import types
config = types.SimpleNamespace(every=120, table={"rare": 3 * 10**6})
def main():
    seen = 4919
    for epoch in range(10):
        for _ in range(10**7):
            seen += 3
            stepscope.step(samples=1)
            time.sleep(0.001)
            if (seen + 1) % config.every == 0 or not seen % config.table["rare"]:
                time.sleep(SLEEP)
        if epoch % 7 == 0:
            print(seen % 11)
main()
"""


def test_conditions_in_the_loop_give_periods_in_steps():
    answer = profile(script(MARKED.replace("SLEEP", "0.05"), prelude=STEPS), *AHEAD, 30)
    assert answer["steps"]["measured"] == 40
    assert answer["left_out"] == ["what train.py:16 does every 1,000,000 steps"]
    assert "That is in steps 5 to 44, which leave out what" in answer["verdict"]
    assert "--look-ahead" in answer["next_step"]


def test_a_step_that_does_not_end_does_not_cost_the_window():
    answer = profile(script(MARKED.replace("SLEEP", "500"), prelude=STEPS), *AHEAD, 1)
    assert answer["error"] is None and answer["window"]["complete"]
    assert any("still running after" in what for what in answer["left_out"])


def test_what_the_first_step_did_is_waited_for():
    loop = "while True:\n    evaluate()\n    for _ in range(45):\n        learn(optimizer, X, Y)\n"
    answer = profile(torch_script(EVALUATE + loop), *AHEAD, 30)
    assert answer["steps"]["measured"] == 45 and answer["phases"]["evaluation"] > 0 and not answer["left_out"]


@pytest.mark.full
def test_a_script_that_ends_meanwhile_is_still_traced():
    command = torch_script("optimizer = sgd()\nfor x, y in DataLoader(data, 16):\n    learn(optimizer, x, y)\n")
    answer = profile(command, "--steps", 12, "--seconds", 0, "--look-ahead", 30)
    assert answer["steps"]["total"] == 40 and answer["window"]["complete"] and not answer["left_out"]
    assert answer["operators"]["top_operators"]


@pytest.mark.full
def test_every_rank_goes_through_an_epoch():
    command = torch_script("""
        torch.distributed.init_process_group("gloo")
        model = nn.parallel.DistributedDataParallel(model)
        optimizer = sgd()
        loader = DataLoader(data, 4, sampler=torch.utils.data.DistributedSampler(data))
        for step, (x, y) in enumerate(forever(loader), 1):
            nn.functional.cross_entropy(model(x), y).backward()
            if step & 1 == 0:
                optimizer.step()
    """)
    assert profile(two_ranks(command), *AHEAD, 30)["steps"]["measured"] == 40


FRAMEWORKS = {
    "trainer": (
        """
        from transformers import Trainer, TrainingArguments
        class Model(nn.Linear):
            def forward(self, x, labels):
                return {"loss": nn.functional.cross_entropy(super().forward(x), labels)}
        rows = [{"x": x, "labels": y} for x, y in zip(X, Y)]
        args = TrainingArguments("out", max_steps=1000, eval_strategy="steps", eval_steps=0.03, save_steps=70,
                                 logging_strategy="no", per_device_train_batch_size=4, gradient_accumulation_steps=2)
        Trainer(Model(16, 4), args, train_dataset=rows, eval_dataset=rows).train()
        """,
        ["the evaluation every 30 steps", "the checkpoint every 70 steps", "an epoch's end every 80 steps"],
    ),
    "lightning": (
        """
        import lightning
        class Model(lightning.LightningModule):
            def training_step(self, batch):
                return nn.functional.cross_entropy(self.layers(batch[0]), batch[1])
            def validation_step(self, batch):
                self.layers(batch[0])
            def configure_optimizers(self):
                return sgd()
        module = Model()
        module.layers = model
        saver = lightning.pytorch.callbacks.ModelCheckpoint(every_n_train_steps=70)
        trainer = lightning.Trainer(val_check_interval=60, accumulate_grad_batches=2, callbacks=[saver], logger=False)
        trainer.fit(module, DataLoader(data, 4), DataLoader(data, 64))
        """,
        ["the evaluation every 30 steps", "the checkpoint every 70 steps", "an epoch's end every 80 steps"],
    ),
    "stable-baselines3": (
        """
        from stable_baselines3 import PPO
        from stable_baselines3.common.callbacks import CheckpointCallback
        PPO("MlpPolicy", "CartPole-v1", n_steps=256).learn(10**6, CheckpointCallback(1024, "out"))
        """,
        ["the rollout every 40 steps", "the checkpoint every 160 steps"],
    ),
}


@pytest.mark.full
@pytest.mark.parametrize("name", FRAMEWORKS)
def test_a_frameworks_settings_give_periods(name):
    text, periods = FRAMEWORKS[name]
    assert profile(torch_script(text), *AHEAD, 0)["left_out"] == periods
