"""TRL's supervised fine-tuning of a small Llama with LoRA, on texts of varying length. It saves after every step."""

import random

import stopwatch
from datasets import Dataset
from peft import LoraConfig
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast, TrainerCallback
from trl import SFTConfig, SFTTrainer


class Timer(TrainerCallback):
    def on_step_end(self, args, state, control, **_):
        stopwatch.step(samples=state.global_step * args.train_batch_size, tokens=state.num_input_tokens_seen)
        stopwatch.start()

    def on_save(self, args, state, control, **_):
        stopwatch.stop()


words = ["<pad>", "<end>", *(f"w{number}" for number in range(254))]
splitter = Tokenizer(models.WordLevel({word: number for number, word in enumerate(words)}, unk_token="<pad>"))
splitter.pre_tokenizer = pre_tokenizers.Whitespace()
tokenizer = PreTrainedTokenizerFast(tokenizer_object=splitter, pad_token="<pad>", eos_token="<end>")
texts = [" ".join(random.choices(words[2:], k=random.randint(24, 40))) for _ in range(400)]

shape = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2, "num_attention_heads": 2}
model = LlamaForCausalLM(LlamaConfig(vocab_size=len(words), **shape))
arguments = SFTConfig(
    "out",
    per_device_train_batch_size=4,
    max_steps=50,
    save_steps=1,  # cause
    save_total_limit=2,
    include_num_input_tokens_seen="non_padding",
    bf16=False,
    use_cpu=True,
    report_to=[],
)
trainer = SFTTrainer(
    model,
    arguments,
    train_dataset=Dataset.from_dict({"text": texts}),
    processing_class=tokenizer,
    peft_config=LoraConfig(r=4, target_modules=["q_proj", "v_proj"], task_type="CAUSAL_LM"),
    callbacks=[Timer()],
)
trainer.train()
