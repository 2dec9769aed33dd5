/* The remedies that rewrite code. A comment in the source stands for what a profile would have recorded of its line.
 * test_rewrites.py runs the files of rewrites/ with and without their patches. */
#include "project.h"

#define TORCH "import torch\n"
#define SCORES TORCH "def f(q, k, v, m):\n    s = q @ k.mT\n"
#define MIX "    return s.softmax(-1) @ v  # fuse 4\n"
#define CAUSAL(buffer, index, more)                                                                                    \
    TORCH "class A:\n def __init__(self):\n  self.m = " buffer "\n def forward(self, x):\n  q, k, v = x\n"             \
          "  return (q @ k.mT).masked_fill(self.m" index " == 0, -1e9).softmax(-1) @ v  # fuse 4\n" more
#define TRIL "torch.ones(9, 9).tril()"
#define LOOP "for x in d:\n    net(x).backward()  # model\n"
#define GROUPS TORCH "opt = torch.optim.SGD(g)  # here\n"
#define MICRO TORCH "for i, x in enumerate(d):\n    y = net(x)  # model\n    y.backward()\n"
#define FORWARD TORCH "def forward(self, x):\n"

/* `after` is a part of the edited source, or "!" and part of the reason why there is none. */
typedef struct {
    const char *finding, *before, *after;
} example;

static const example EXAMPLES[] = {
    {"unfused_attention", SCORES "    w = s.softmax(-1)  # fuse 4\n    return w @ v, w\n", "!train.py:5 uses `w`"},
    {"unfused_attention", SCORES "    w = s.softmax(-1)  # fuse 4\n    y = w @ v\n    return lambda: s\n", "!uses `s`"},
    {"unfused_attention", SCORES "    if m:\n        s = m\n" MIX, "!sets `s`"},
    {"unfused_attention", SCORES "    s = s.tanh()\n" MIX, "!`s.tanh()`, which is not understood"},
    {"unfused_attention", SCORES "    s = s.masked_fill(m, 0)\n" MIX, "!not understood"},
    {"unfused_attention", SCORES "    s = s * m\n" MIX, "!not understood"},
    {"unfused_attention", SCORES "    s = (s + m) / 8\n" MIX, "!not understood"},
    {"unfused_attention", SCORES "    s[m] = -1e9\n" MIX, "!not understood"},
    {"unfused_attention", SCORES "    for n in m:\n        s = s + n\n" MIX, "!not understood"},
    {"unfused_attention", SCORES "    return s.softmax(1) @ v  # fuse 4\n", "!not understood"},
    {"unfused_attention", SCORES "    return m(s.softmax(-1)) @ v  # fuse 4\n", "!not understood"},
    {"unfused_attention", SCORES "    n = 8\n    s = s / n\n    n = 9\n" MIX, "!changes before the values are mixed"},
    {"unfused_attention",
     "import torch\r\ndef f(q, k, v):\r\n\ts = q @ k.mT  # '#'\r\n\treturn s.softmax(-1) @ v  # fuse 4",
     "\r\n\t# '#'\r\n\treturn torch.nn.functional.scaled_dot_product_attention(q, k, v, scale=1.0)  # fuse 4"},
    {"unfused_attention", CAUSAL(TRIL, "[:t, :t]", ""), "is_causal=True"},
    {"unfused_attention", CAUSAL(TRIL, "[s:t, :t]", ""), "attn_mask="},
    {"unfused_attention", CAUSAL("torch.ones(9, 9).triu()", "", ""), "attn_mask="},
    {"unfused_attention", CAUSAL(TRIL, "", "a.m[:4, :4] = 1\n"), "attn_mask="},
    {"unfused_attention", "x = x + a(x, x, x, m)[0]  # weights\n", "a(x, x, x, m, need_weights=False)[0]"},
    {"unfused_attention", "x, w = a(x, x, x, need_weights=True)  # weights\n", "need_weights=False)"},
    {"unfused_attention", "x, w = a(x, x, x)  # weights\nshow(w)\n", "!may use the attention weights"},
    {"unfused_attention", "m = load(n, attn_implementation='eager')\nm(x)  # eager\n", "attn_implementation='sdpa')"},
    {"unfused_attention", "c._attn_implementation = 'eager'\nm(x, output_attentions=a)  # eager\n", "!asks for the"},
    {"unfused_attention", "m(x, mode='eager')  # eager\n", "!no line of yours"},
    {"unfused_attention", "import timm\ntimm.layers.set_fused_attn(False)\nm(x)  # library\n", "set_fused_attn(True)"},

    {"needless_backward", "for e in r:\n  opt = make(e)\n  for x in d:\n    net(x)  # model",
     "    parameter.requires_grad_(False)\n  for x in d:\n    net(x)  # model\n  for parameter in idle_in_net:\n"},
    {"needless_backward", LOOP "    opt.add_param_group(g)\n", "!to the optimizer later"},
    {"needless_backward", TORCH LOOP "    if x:\n        other = torch.optim.SGD(p)\n", "!another optimizer"},
    {"needless_backward", "def thaw():\n    global opt\n    opt = f()\n" LOOP, "!another optimizer"},
    {"needless_backward", LOOP "    log(p.grad)\n", "!look at their gradients"},
    {"needless_backward", "def step(net, opt):\n    net(x)  # model\n", "!no function of yours"},

    {"many_optimizer_groups", GROUPS "print(opt.param_groups[0]['lr'])\n", "SGD(merge_equal_groups(g))"},
    {"many_optimizer_groups", TORCH "torch.optim.SGD({'params': p} for p in q)  # here\n",
     "SGD(merge_equal_groups({'params': p} for p in q))"},
    {"many_optimizer_groups", GROUPS "opt.param_groups[0]['lr'] = 0\n", "!tells the groups apart"},
    {"many_optimizer_groups", GROUPS "for i, g in enumerate(opt.param_groups): pass\n", "!tells the groups apart"},
    {"many_optimizer_groups", GROUPS "for g in opt.param_groups: f(g['name'])\n", "!tells the groups apart"},
    {"many_optimizer_groups", GROUPS "g[1]['lr'] = 0\n", "!tells the groups apart"},
    {"many_optimizer_groups", TORCH "opt = Muon(g)  # here\n", "!torch.optim"},

    {"ddp_accumulation_without_no_sync", MICRO "    if (i + 1) % n == 0:\n        opt.step()\n",
     "import contextlib\nimport torch\nfor i, x in enumerate(d):\n    with net.no_sync() if not ((i + 1) % n == 0) and "
     "hasattr(net, \"no_sync\") else contextlib.nullcontext():\n        y = net(x)  # model\n        y.backward()\n    "
     "if"},
    {"ddp_accumulation_without_no_sync", MICRO "opt.step()\n", "if i < len(d) - 1 and"},
    {"ddp_accumulation_without_no_sync",
     TORCH "net = DDP(m)\nfor i in range(n):\n  net(x).backward()  # model\nopt.step()", "if i < n - 1 else"},
    {"ddp_accumulation_without_no_sync", MICRO "    n += 1\n    if n % 4:\n        opt.step()\n", "!in advance"},
    {"ddp_accumulation_without_no_sync", MICRO "    if i % 4:\n        opt.step()\nopt.step()\n", "!in advance"},
    {"ddp_accumulation_without_no_sync", MICRO "    if y:\n        break\nopt.step()\n", "!in advance"},
    {"ddp_accumulation_without_no_sync", MICRO "    clip_grad_norm_(p)\nopt.step()\n", "!in advance"},

    {"rebuilt_constant", FORWARD "    return torch.eye(len(x))  # constant\n", "return cached_forward(len(x))"},
    {"rebuilt_constant", "import plan\n" FORWARD "    return torch.eye(plan.n)  # constant\n",
     "cached_forward(plan.n)"},
    {"rebuilt_constant", FORWARD "    return x + torch.eye(9)  # constant mixed\n", "!a line of its own"},
    {"rebuilt_constant", FORWARD "    return torch.ones_like(x)  # constant\n", "!more than arithmetic"},
    {"rebuilt_constant", FORWARD "    return torch.eye(self.plan.width())  # constant\n", "!may change"},
    {"rebuilt_constant", FORWARD "    return torch.eye(width())  # constant\n", "!more than arithmetic"},
    {"rebuilt_constant", FORWARD "    t = torch.eye(9)  # constant\n    if x:\n        t.add_(x)\n", "!changes `t`"},
    {"rebuilt_constant", FORWARD "    return self.t.exp()  # constant\nnet.t.mul_(0.9)\n", "!changed in place"},

    {"discarded_output", FORWARD "    y = f(x)  # unused\n    if x:\n        log(y)\n", "!may use `y`"},
    {"discarded_output", FORWARD "    y = f(x)  # unused random\n", "!random numbers"},
    {"discarded_output", FORWARD "    y = f(next(x))  # unused\n", "!may do more"},
    {"discarded_output", FORWARD "    self.y = f(x)  # unused\n", "!in a variable"},
    {"discarded_output", FORWARD "    y = f(x)  # unused\n    return x, y\na, b = net(x)  # caller\nif c: log(b)\n",
     "!may use `y`"},

    {"no_torch_compile", "for e in r:\n    for x in d:\n        net(augment(x))  # model\n", "net.compile()\nfor e"},
    {"no_torch_compile", "for e in r:\n  net = f()\n  for x in d:\n    net(x)  # model\n", "  net.compile()\n  for x"},
    {"no_torch_compile", "def f(net):\n  net(x)  # model\nwhile a:\n  f(net)  # model\n", "net.compile()\nwhile"},
    {"no_torch_compile", "def f(net):\n  net(x)  # model\n", "!no place to compile once"},
};

static void note_line(sc_arena *arena, sc_finding *finding, const char *path, int number, const char *comment) {
    static const char *const causes[] = {"fuse", "weights", "eager", "library"};
    sc_remedy_facts *facts = &finding->facts;
    for (size_t i = 0; i < SC_COUNT(causes); i++)
        if (sc_word_is_among(causes[i], comment))
            *SC_PUSH(arena, &facts->graph.attention) =
                (sc_attention_site){path, number, sc_contains(comment, "3") ? 3 : 4, i};
    if (sc_word_is_among(sc_equal(finding->id, "no_torch_compile") ? "model" : "here", comment))
        *SC_PUSH(arena, &finding->where) = (sc_place){path, number};
    if (sc_word_is_among("model", comment)) {
        sc_model_scope *scope = SC_PUSH(arena, &facts->models.items->scopes);
        *scope = (sc_model_scope){path, number, "net"};
        *SC_PUSH(arena, &scope->optimizers) = "opt";
    }
    if (sc_word_is_among(sc_equal(finding->id, "rebuilt_constant") ? "constant" : "unused", comment))
        *SC_PUSH(arena, &facts->graph.lines) =
            (sc_working_line){path, number, 0, 1, true, sc_contains(comment, "mixed"), sc_contains(comment, "random")};
    if (sc_word_is_among("caller", comment)) {
        SC_EACH (line, &facts->graph.lines)
            line->caller = facts->graph.lines.count + 1;
        *SC_PUSH(arena, &facts->graph.lines) = (sc_working_line){path, number, .has_others = true};
    }
}

static sc_proposal propose(sc_sources *sources, const char *id, const char *path) {
    sc_arena *arena = sources->arena;
    sc_finding *finding = SC_NEW(arena, sc_finding);
    finding->id = id;
    *SC_PUSH(arena, &finding->facts.graph.files) = path;
    *SC_PUSH(arena, &finding->facts.models) = (sc_model_variables){.idle_tensors = 1};
    sc_strings lines = sc_split(arena, sc_file_text(arena, path), '\n');
    SC_EACH (line, &lines)
        if (strstr(*line, "  # "))
            note_line(arena, finding, path, (int)(line - lines.items) + 1, strstr(*line, "  # "));
    return sc_remedy_propose(sc_remedy_for(id), sources, finding, "cpu");
}

static void each_rewrite_makes_its_edit_or_says_why_not(void **state) {
    for (const example *one = EXAMPLES; one < EXAMPLES + SC_COUNT(EXAMPLES); one++) {
        sc_sources *sources = project(*state);
        sc_proposal proposal = propose(sources, one->finding, write_file(sources, "train.py", one->before));
        const char *outcome = proposal.change.count ? stacked(sources, &proposal, 1).files.items[0].content.bytes
                                                    : proposal.refusal.message;
        bool is_refusal = *one->after == '!';
        if (is_refusal == (proposal.change.count > 0) || !sc_contains(outcome, one->after + is_refusal))
            fail_msg("%s\ngave\n%s\nand not\n%s\n\n", one->before, outcome, one->after);
    }
}

static void one_with_goes_inside_another(void **state) {
    sc_sources *sources = project(*state);
    const char *path = write_file(
        sources, "train.py",
        TORCH "net = DDP(m)\nfor i in range(4):\n y = net(x)  # model\n gc.collect()\n y.backward()\nopt.step()\n");
    sc_finding precision = {.where = {&(sc_place){path, 4}, 1}, .facts.suggests_bfloat16 = true};
    sc_finding collection = {.where = {&(sc_place){path, 5}, 1}, .facts.is_forced_collection = true};
    sc_proposal proposals[] = {sc_remedy_propose(sc_remedy_for("no_mixed_precision"), sources, &precision, "cpu"),
                               propose(sources, "ddp_accumulation_without_no_sync", path),
                               sc_remedy_propose(sc_remedy_for("gc_pauses"), sources, &collection, "cpu")};
    assert_contains(stacked(sources, proposals, 3).files.items[0].content.bytes,
                    "nullcontext():\n  with torch.autocast(\"cpu\", dtype=torch.bfloat16):\n   y = net(x)  # model\n  "
                    "y.backward()\nopt");
}

/* With STEPSCOPE_UPDATE set, the patch is written instead. */
static void check_patch(sc_arena *arena, const char *name, const char *findings) {
    const char *stored = sc_format(arena, SC_SOURCE_ROOT "/tests/fix/rewrites/%s", name);
    sc_sources *sources = project(arena);
    const char *path = write_file(sources, "script.py", sc_file_text(arena, sc_format(arena, "%s.txt", stored)));
    sc_strings ids = sc_split(arena, findings, ' ');
    sc_proposal *proposals = SC_NEW_ARRAY(arena, sc_proposal, ids.count);
    for (size_t i = 0; i < ids.count; i++)
        proposals[i] = propose(sources, ids.items[i], path);
    sc_bytes diff = stacked(sources, proposals, ids.count).diff;
    stored = sc_format(arena, "%s.patch", stored);
    if (getenv("STEPSCOPE_UPDATE"))
        assert_int_equal(sc_file_write(stored, diff.bytes, diff.length, NULL), SC_OK);
    assert_string_equal(diff.bytes, sc_file_text(arena, stored));
}

static void the_stored_patches_are_what_the_rewrites_give(void **state) {
    check_patch(*state, "attention", "unfused_attention");
    check_patch(*state, "training", "rebuilt_constant discarded_output needless_backward many_optimizer_groups");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ARENA_TEST(each_rewrite_makes_its_edit_or_says_why_not),
        ARENA_TEST(one_with_goes_inside_another),
        ARENA_TEST(the_stored_patches_are_what_the_rewrites_give),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
