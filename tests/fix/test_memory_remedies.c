/* The remedies for memory, on source as people write it, through the real locator. */
#include "project.h"

#define TORCH "import torch\n"
#define TRAIN "loss.backward()\n"
#define CALL "torch.utils.checkpoint.checkpoint"

/* `name` is the holder, or the block's pattern. `after` is the edited source, or "!" and part of the refusal. */
typedef struct {
    const char *remedy, *name;
    int lines[2];
    const char *before, *after;
} example;

static const example EXAMPLES[] = {
    {"no_grad", "", {2}, TORCH "x = f(m)  # a\n", TORCH "with torch.no_grad():\n    x = f(m)  # a\n"},
    {"no_grad",
     "",
     {3, 2},
     "def f():\r\n\treturn m(x)\r\nif f() < 1:\r\n\tpass",
     "def f():\r\n\timport torch\r\n\twith torch.no_grad():\r\n\t\treturn m(x)\r\nif f() < 1:\r\n\tpass"},
    {"no_grad", "", {2}, "def f():\n    yield m(x)\n", "!no statement"},
    {"no_grad", "", {1}, "m(x).sum().backward()\n", "!no statement"},

    {"detach", "total", {2}, TRAIN "total += loss * len(x)\n", TRAIN "total += loss.detach() * len(x)\n"},
    {"detach", "total", {2}, TRAIN "total = total + loss", TRAIN "total = total + loss.detach()"},
    {"detach",
     "log.rows",
     {2},
     "s.scale(loss).backward()\nself.rows.append((s, loss))\n",
     "s.scale(loss).backward()\nself.rows.append((s, loss.detach()))\n"},
    {"detach", "outs", {2}, TRAIN "outs.append(a + b)\n", TRAIN "outs.append((a + b).detach())\n"},
    {"detach", "outs", {2}, TRAIN "outs.append({\"a\": a})\n", "!no line was found"},
    {"detach", "kept", {1}, "kept.append(p)\nall = stack(kept)\nloss = all.sum()\n" TRAIN, "!backward pass may need"},
    {"detach", "kept", {1}, "kept.append(p)\ndef f():\n    return sum(kept)\nf().backward()\n", "!may need"},

    {"free_unused",
     "c",
     {1},
     "c = load(p)\nm.load(c[1])\no.load(c[2])  # a\ntrain()\n",
     "c = load(p)\nm.load(c[1])\no.load(c[2])  # a\ndel c\ntrain()\n"},
    {"free_unused",
     "c",
     {2},
     "if r:\r\n\tc = load(p)\r\n\tm.load(c)\r\ntrain()",
     "if r:\r\n\tc = load(p)\r\n\tm.load(c)\r\n\tdel c\r\ntrain()"},
    {"free_unused",
     "c",
     {2},
     "if r:\n    c = load(p)\nif r:\n    o.load(c)\ntrain()\n",
     "if r:\n    c = load(p)\nif r:\n    o.load(c)\nc = None\ntrain()\n"},
    {"free_unused",
     "c",
     {1},
     "c = load(p)\nif r:\n    del c\ntrain()\n",
     "c = load(p)\nif r:\n    del c\nc = None\ntrain()\n"},
    {"free_unused",
     "c",
     {1},
     "c = load(p)\ns = c[0]\nm.load_state_dict(s)\ntrain()\n",
     "c = load(p)\ns = c[0]\ndel c\nm.load_state_dict(s)\ndel s\ntrain()\n"},
    {"free_unused", "c", {1}, "c = load(p)\ndef f():\n    return c\ntrain()\n", "!may use `c` at any time"},
    {"free_unused", "c", {1}, "c = load(p)\ntrain()\nprint(c)\n", "!until training is over"},
    {"free_unused",
     "c",
     {1},
     "c = load(p)\nc = c[0]\nm.load(c)\ntrain()\n",
     "c = load(p)\nc = c[0]\nm.load(c)\ndel c\ntrain()\n"},
    {"free_unused", "self.c", {1}, "self.c = load(p)\ntrain()\n", "!no plain variable"},

    {"activation_checkpointing",
     "*",
     {3},
     "from torch import nn\nclass B(nn.Module):\n\tdef forward(s, x):  # a\n\t\treturn x\n",
     "from torch import nn\nimport torch.utils.checkpoint\nclass B(nn.Module):\n\tdef forward(self, *args, **kwargs):\n"
     "\t\treturn " CALL "(self._plain_forward, *args, use_reentrant=False, **kwargs)\n\n"
     "\tdef _plain_forward(s, x):  # a\n\t\treturn x\n"},
    {"activation_checkpointing",
     "*",
     {3},
     TORCH "class B:\n    def forward(self):\n        self.n += 1\n",
     "!changes the block's state"},
    {"activation_checkpointing",
     "a.b.*",
     {2},
     TORCH "o = SGD(net.parameters())\n",
     "import functools\n" TORCH "import torch.utils.checkpoint\nfor block in net.get_submodule(\"a.b\").children():\n"
     "    if type(block).__name__ == \"B\":\n"
     "        block.forward = functools.partial(" CALL ", block.forward, use_reentrant=False)\n"
     "o = SGD(net.parameters())\n"},
    {"activation_checkpointing",
     "*",
     {2},
     TORCH "o = SGD([*a.parameters(), *b.parameters()])\n",
     "!which name is the model"},
};

static sc_proposal propose(sc_sources *sources, const example *one) {
    sc_arena *arena = sources->arena;
    const char *path = write_file(sources, "train.py", one->before);
    sc_finding *finding = SC_NEW(arena, sc_finding);
    for (size_t i = 0; i < SC_COUNT(one->lines) && one->lines[i]; i++)
        *SC_PUSH(arena, &finding->where) = (sc_place){path, one->lines[i]};
    finding->facts.memory.evaluation = finding->where;
    *SC_PUSH(arena, &finding->facts.memory.holders) = one->name;
    finding->facts.memory.block.name = one->name;
    finding->facts.memory.block.type = "B";
    finding->facts.memory.block.forward = finding->facts.memory.optimizer = finding->where.items[0];
    const sc_remedy *remedy = sc_memory_remedies;
    while (!sc_equal(remedy->id, one->remedy))
        remedy++;
    return sc_remedy_propose(remedy, sources, finding, "cpu");
}

static void each_remedy_makes_its_edit_or_says_why_not(void **state) {
    for (const example *one = EXAMPLES; one < EXAMPLES + SC_COUNT(EXAMPLES); one++) {
        sc_sources *sources = project(*state);
        sc_proposal proposal = propose(sources, one);
        if (*one->after == '!' && !proposal.change.count)
            assert_contains(proposal.refusal.message, one->after + 1);
        else if (!proposal.change.count)
            fail_msg("%s was refused: %s", one->before, proposal.refusal.message);
        else
            assert_string_equal(stacked(sources, &proposal, 1).files.items[0].content.bytes, one->after);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {ARENA_TEST(each_remedy_makes_its_edit_or_says_why_not)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
