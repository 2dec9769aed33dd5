"""The rules about the step graph. In scripts/faults.py a comment marks each line that a rule should name."""

import pytest
from inside import command, inside_findings, inspected
from replay import diagnosed
from support import profile

FAULTS = {
    "einsum_attention": "unfused_attention",
    "need_weights": "unfused_attention",
    "checkpointed_attention": "unfused_attention",
    "written_gelu": "hot_model_line",
    "sliced_in_a_loop": "hot_model_line",
    "numpy_scale": "wide_dtype",
    "unused_head": "discarded_output",
    "masked_labels": "discarded_output",
    "forgotten_critic": "needless_backward",
    "table_from_a_buffer": "rebuilt_constant",
    "bag": "dense_embedding_gradient",
    "a_group_each": "many_optimizer_groups",
}
LOOK_ALIKES = {
    "weights_in_the_loss": "unfused_attention",
    "listed_head": "discarded_output",
    "printed_head": "discarded_output",
    "kept_head": "discarded_output",
    "running_mean": "discarded_output",
    "distilled_labels": "discarded_output",
    "updated_by_hand": "needless_backward",
    "moving_table": "rebuilt_constant",
    "noise": "rebuilt_constant",
    "tied_embedding": "dense_embedding_gradient",
    "a_rate_each": "many_optimizer_groups",
}
# Each is also a stored run: `scripts/store-sample run` of `profile` on faults.py with these parts.
TOGETHER = {
    "inside_flow": ("unused_head", "forgotten_critic", "table_from_a_buffer", "need_weights"),
    "inside_costs": ("written_gelu", "numpy_scale", "bag", "a_group_each"),
}


def check_faults(answer, parts):
    found = inside_findings(answer)
    assert set(found) == {FAULTS[part] for part in parts}
    for rule, finding in found.items():
        assert finding["basis"] == "measured" and finding["where"][0]["source"].endswith(f"# {rule}")
    assert sum(finding["score"] for finding in found.values()) <= 1


@pytest.mark.parametrize("name", TOGETHER)
def test_stored_faults(name):
    check_faults(diagnosed(name), TOGETHER[name])


def test_several_faults_in_one_model():
    parts = "unused_head", "forgotten_critic", "table_from_a_buffer"
    check_faults(inspected("faults.py", *parts), parts)


def test_what_is_read_kept_or_updated_by_hand_is_no_waste():
    assert not inside_findings(inspected("faults.py", "listed_head", "kept_head", "running_mean", "updated_by_hand"))


@pytest.mark.full
@pytest.mark.parametrize("part", FAULTS)
def test_each_fault(part):
    answer = inspected("faults.py", part)
    check_faults(answer, [part])
    assert answer["findings"][0]["id"] == FAULTS[part]


@pytest.mark.full
@pytest.mark.parametrize("part", LOOK_ALIKES)
def test_each_look_alike(part):
    answer = inspected("faults.py", part)
    assert answer["model"]["inspected"]["steps"] > 1 and LOOK_ALIKES[part] not in inside_findings(answer)


def test_the_advice_follows_the_cause():
    attention = inside_findings(diagnosed("inside_flow"))["unfused_attention"]
    assert attention["numbers"]["cause"] == "need_weights" and "need_weights=False" in attention["suggestion"]
    assert (attention["numbers"]["module"], attention["numbers"]["shape"]) == (
        "need_weights.attention",
        "16 x 256 x 256",
    )


@pytest.mark.full
def test_eager_attention_in_hugging_face_names_the_line_that_built_the_model():
    answer = profile(command("libraries.py", "llama", "eager", "long"))
    (attention,) = inside_findings(answer).values()
    assert (
        attention["where"][0]["source"].endswith("# built") and 'attn_implementation="sdpa"' in attention["suggestion"]
    )
    assert (attention["numbers"]["module"], attention["numbers"]["calls"]) == ("model.layers.*.self_attn", 3)
