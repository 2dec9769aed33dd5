"""Training scripts that are right, but resemble a bug: `python meant.py CASE`, under torchrun for two ranks."""

import contextlib
import copy
import itertools
import random

import numpy as np
import torch
import torch.distributed as dist
from parts import (
    BATCH,
    CLASSES,
    EPOCHS,
    FEATURES,
    HIDDEN,
    ROWS,
    average_gradients,
    draws,
    epochs,
    fit,
    main,
    mlp,
    points,
    training,
    update,
    validate,
    validation,
    with_sgd,
)
from torch import nn
from torch.nn import functional as F
from torch.nn.parallel import DistributedDataParallel
from torch.optim import SGD, Adam, AdamW, lr_scheduler, swa_utils
from torch.utils.checkpoint import checkpoint
from torch.utils.data import (
    DataLoader,
    IterableDataset,
    RandomSampler,
    Subset,
    TensorDataset,
    get_worker_info,
    random_split,
)

CASES = {}


def case(ranks=1):
    def register(function):
        CASES[function.__name__] = (function, ranks)
        return function

    return register


@case()
def frozen_backbone_in_eval_mode():
    model, optimizer = with_sgd(nn.Sequential(mlp(outputs=FEATURES, norm=True).requires_grad_(False), mlp()))
    for x, y in epochs(model):
        model[0].eval()
        update(optimizer, F.cross_entropy(model(x), y))


@case()
def frozen_batch_statistics():
    model, optimizer = with_sgd(mlp(norm=True))
    for x, y in epochs(model):
        model[1].eval()
        update(optimizer, F.cross_entropy(model(x), y))


@case()
def gradual_unfreezing():
    model, optimizer = with_sgd(nn.Sequential(mlp(outputs=FEATURES).requires_grad_(False), mlp()))
    fit(model, optimizer, after=lambda epoch, _: model.requires_grad_(True) if epoch == 1 else None)


@case()
def lora():
    from peft import LoraConfig, get_peft_model

    fit(*with_sgd(get_peft_model(mlp(), LoraConfig(r=2, target_modules=["0"], modules_to_save=["3"])), 0.01))


@case()
def mean_teacher():
    """The averaged teacher runs in train mode without gradients, on purpose."""
    model, optimizer = with_sgd(mlp(norm=True))
    teacher = copy.deepcopy(model)
    for x, y in epochs(model):
        with torch.no_grad():
            target = teacher(x + 0.1 * torch.randn_like(x)).softmax(1)
        scores = model(x)
        update(optimizer, F.cross_entropy(scores, y) + F.mse_loss(scores.softmax(1), target))
        for average, parameter in zip(teacher.parameters(), model.parameters(), strict=True):
            average.data.lerp_(parameter.data, 0.01)


@case()
def weight_averaging_with_update_bn():
    model, optimizer = with_sgd(mlp(norm=True))
    averaged = swa_utils.AveragedModel(model)
    fit(model, optimizer, after=lambda *_: averaged.update_parameters(model))
    swa_utils.update_bn(training(), averaged)
    validate(averaged)


@case()
def target_network_and_replay():
    q, optimizer = with_sgd(mlp(dropout=0), 0.01)
    target = copy.deepcopy(q)
    for step, state, best in draws(data=points(64)):
        action = torch.randint(CLASSES, (BATCH, 1))
        with torch.no_grad():
            goal = (action.squeeze(1) == best) + 0.9 * target(state.roll(1, 1)).amax(1)
        update(optimizer, F.smooth_l1_loss(q(state).gather(1, action).squeeze(1), goal))
        if step % 40 == 0:
            target.load_state_dict(q.state_dict())


@case()
def ppo_reuses_its_rollouts():
    from stable_baselines3 import PPO

    PPO("MlpPolicy", "CartPole-v1", n_steps=64, batch_size=32, n_epochs=4, seed=0, device="cpu").learn(256)


@case()
def gan():
    generator, critic = mlp(8, FEATURES, norm=True), mlp(outputs=1)
    generator_optimizer, critic_optimizer = Adam(generator.parameters()), Adam(critic.parameters())
    for _ in range(EPOCHS):
        for real, _ in training():
            fake = generator(torch.randn(BATCH, 8))
            update(critic_optimizer, F.softplus(-critic(real)).mean() + F.softplus(critic(fake.detach())).mean())
            update(generator_optimizer, F.softplus(-critic(fake)).mean())


@case()
def accumulation_of_sixteen():
    model, optimizer = with_sgd(mlp())
    for index, (x, y) in enumerate(epochs(model), 1):
        (F.cross_entropy(model(x), y) / 16).backward()
        if index % 16 == 0:
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            model.zero_grad(set_to_none=False)


@case()
def warm_up_from_zero():
    model, optimizer = with_sgd(mlp())
    total = EPOCHS * len(training())
    scheduler = lr_scheduler.LambdaLR(optimizer, lambda step: min(step / 40, (total - step) / (total - 40)))
    for x, y in epochs(model):
        update(optimizer, F.cross_entropy(model(x), y))
        scheduler.step()


@case()
def sequential_schedules():
    model, optimizer = with_sgd(mlp())
    phases = [lr_scheduler.LinearLR(optimizer, 0.01, total_iters=40), lr_scheduler.CosineAnnealingLR(optimizer, 104)]
    scheduler = lr_scheduler.SequentialLR(optimizer, phases, [40])
    for x, y in epochs(model):
        update(optimizer, F.cross_entropy(model(x), y))
        scheduler.step()


@case()
def reduce_on_plateau():
    model, optimizer = with_sgd(mlp())
    scheduler = lr_scheduler.ReduceLROnPlateau(optimizer)
    fit(model, optimizer, after=lambda _, loss: scheduler.step(loss))


@case()
def scheduler_starts_late():
    model, optimizer = with_sgd(mlp())
    scheduler = lr_scheduler.ExponentialLR(optimizer, 0.99)
    for step, (x, y) in enumerate(epochs(model)):
        update(optimizer, F.cross_entropy(model(x), y))
        if step >= 100:
            scheduler.step()


@case()
def tied_weights_and_few_distinct_tokens():
    """Training and validation share every input, because there are only 50 tokens."""
    model = nn.Sequential(nn.Embedding(50, HIDDEN), nn.Dropout(0.1), nn.Linear(HIDDEN, 50))
    model[2].weight = model[0].weight
    text = torch.randint(50, (ROWS + 97,))
    train, held_out = (TensorDataset(part[:-1], part[1:]) for part in text.split(ROWS + 1))
    fit(*with_sgd(model), training(train), DataLoader(held_out, BATCH))


@case()
def pairwise_ranking():
    model, optimizer = with_sgd(mlp(outputs=1), 0.01)
    for _, x, y in draws():
        scores = model(x)
        update(optimizer, (F.softplus(scores.squeeze(1) - scores) * (y[:, None] > y)).mean())


@case()
def contrastive_with_a_masked_diagonal():
    model, optimizer = with_sgd(mlp(outputs=8))
    for _, x, _ in draws():
        z = F.normalize(model(x.repeat(2, 1) + 0.1 * torch.randn(2 * BATCH, FEATURES)))
        similarity = (z @ z.T / 0.2).masked_fill(torch.eye(2 * BATCH, dtype=torch.bool), -torch.inf)
        update(optimizer, F.cross_entropy(similarity, torch.arange(2 * BATCH).roll(BATCH)))


@case()
def pairwise_distances_from_norms():
    model, optimizer = with_sgd(mlp(outputs=8), 0.01)
    for _, x, y in draws():
        z = model(x)
        norms = z.square().sum(1)
        distances = (norms[:, None] + norms - 2 * z @ z.T).clamp(min=1e-6).sqrt()
        update(optimizer, torch.where(y[:, None] == y, distances, (1 - distances).relu()).mean())


@case()
def idle_experts():
    class Mixture(nn.Module):
        def __init__(self):
            super().__init__()
            self.router, self.experts = nn.Linear(FEATURES, 64), nn.ModuleList(mlp() for _ in range(64))
            nn.init.normal_(self.router.bias)

        def forward(self, x):
            weight, choice = self.router(x).softmax(1).max(1)
            output = x.new_zeros(len(x), CLASSES)
            for expert in choice.unique().tolist():
                rows = choice == expert
                output[rows] = weight[rows, None] * self.experts[expert](x[rows])
            return output

    fit(*with_sgd(Mixture()))


@case()
def loss_on_the_training_set():
    model, optimizer = with_sgd(mlp())
    data = TensorDataset(*points())
    fit(model, optimizer, training(data), after=lambda *_: validate(model, DataLoader(data, 4 * BATCH)))


@case()
def monte_carlo_dropout():
    def uncertainty(*_):
        model[2].train()
        with torch.no_grad():
            print(sum(torch.stack([model(x) for _ in range(5)]).std(0).mean().item() for x, _ in validation()))

    model, optimizer = with_sgd(mlp())
    fit(model, optimizer, after=uncertainty)


@case()
def distillation():
    teacher, (model, optimizer) = mlp(norm=True).eval(), with_sgd(mlp())
    for x, y in epochs(model):
        scores, soft = model(x), (teacher(x).detach() / 2).softmax(1)
        update(optimizer, F.cross_entropy(scores / 2, soft) + F.nll_loss(scores.log_softmax(1), y))


@case()
def pseudo_labels():
    model, optimizer = with_sgd(mlp(norm=True))
    unlabelled = draws(1000, points(seed=2))
    for (x, y), (_, extra, _) in zip(epochs(model), unlabelled, strict=False):
        with torch.no_grad():
            confidence, guess = model(extra).softmax(1).max(1)
        losses = F.cross_entropy(model(extra + 0.1 * torch.randn_like(extra)), guess, reduction="none")
        update(optimizer, F.cross_entropy(model(x), y) + (losses * (confidence > 0.8)).mean())


@case()
def adversarial_training():
    model, optimizer = with_sgd(mlp(norm=True))
    for x, y in epochs(model):
        model.eval()
        F.cross_entropy(model(x.requires_grad_()), y).backward()
        model.train()
        update(optimizer, F.cross_entropy(model((x + 0.05 * x.grad.sign()).detach()), y))


@case()
def sharpness_aware_minimization():
    model, optimizer = with_sgd(mlp())
    for x, y in epochs(model):
        optimizer.zero_grad()
        F.cross_entropy(model(x), y).backward()
        norm = nn.utils.get_total_norm([p.grad for p in model.parameters()])
        moves = {p: 0.05 * p.grad / norm for p in model.parameters()}
        for parameter, move in moves.items():
            parameter.data += move
        optimizer.zero_grad()
        F.cross_entropy(model(x), y).backward()
        for parameter, move in moves.items():
            parameter.data -= move
        optimizer.step()


@case()
def full_batch_lbfgs():
    def closure():
        optimizer.zero_grad()
        loss = F.cross_entropy(model(x), y, label_smoothing=0.1)
        loss.backward()
        return loss

    model, (x, y) = mlp(dropout=0), points()
    optimizer = torch.optim.LBFGS(model.parameters(), max_iter=4, line_search_fn="strong_wolfe")
    for _ in range(20):
        optimizer.step(closure)
    validate(model)


@case()
def scaler_skips_steps():
    model, optimizer = with_sgd(mlp())
    scaler = torch.amp.GradScaler("cpu", init_scale=2.0**24, growth_interval=5)
    for x, y in epochs(model):
        optimizer.zero_grad()
        with torch.autocast("cpu", torch.float16):
            loss = F.cross_entropy(model(x), y)
        scaler.scale(loss).backward()
        scaler.unscale_(optimizer)
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        scaler.step(optimizer)
        scaler.update()


@case()
def reentrant_checkpointing():
    model, optimizer = with_sgd(mlp())
    for x, y in epochs(model):
        update(optimizer, F.cross_entropy(checkpoint(model[1:], model[0](x), use_reentrant=True), y))


@case()
def compiled():
    fit(*with_sgd(torch.compile(mlp(norm=True), backend="aot_eager")))


@case()
def scripted():
    fit(*with_sgd(torch.jit.script(mlp(norm=True))))


@case()
def truncated_backpropagation():
    """The stream is read in the same order in every epoch, because the state carries over."""
    model, optimizer = with_sgd(nn.ModuleList([nn.GRU(FEATURES, HIDDEN), nn.Linear(HIDDEN, CLASSES)]))
    inputs, labels = points()
    for _ in range(EPOCHS):
        state = torch.zeros(1, HIDDEN)
        for x, y in DataLoader(TensorDataset(inputs, labels), BATCH):
            output, state = model[0](x, state.detach())
            update(optimizer, F.cross_entropy(model[1](output), y))


@case()
def endless_sampler_read_with_next():
    model, optimizer = with_sgd(mlp())
    data = TensorDataset(*points())
    batches = iter(DataLoader(data, BATCH, sampler=RandomSampler(data, replacement=True, num_samples=10**12)))
    for step in range(1, 101):
        x, y = next(batches)
        update(optimizer, F.cross_entropy(model(x), y))
        if step % 25 == 0:
            with torch.inference_mode():
                validate(model)
            model.train()


@case()
def sparse_embeddings():
    table, (head, dense) = nn.EmbeddingBag(5000, FEATURES, sparse=True), with_sgd(mlp())
    sparse = torch.optim.SparseAdam(table.parameters())
    for _ in range(100):
        ids = torch.randint(5000, (BATCH, 3))
        sparse.zero_grad()
        update(dense, F.cross_entropy(head(table(ids)), ids[:, 0] % CLASSES))
        sparse.step()


@case()
def optimizer_in_backward():
    def step(parameter):
        optimizers[parameter].step()
        optimizers[parameter].zero_grad()

    model = mlp()
    optimizers = {p: SGD([p], 0.05) for p in model.parameters()}
    for parameter in optimizers:
        parameter.register_post_accumulate_grad_hook(step)
    for x, y in epochs(model):
        F.cross_entropy(model(x), y).backward()


@case()
def gradient_norm_logged_after_the_step():
    model, optimizer = with_sgd(mlp())
    for x, y in epochs(model):
        update(optimizer, F.cross_entropy(model(x), y))
        print("grad_norm", nn.utils.clip_grad_norm_(model.parameters(), torch.inf).item())


@case(ranks=2)
def sharded_weights():
    from torch.distributed.fsdp import fully_shard

    fit(*with_sgd(fully_shard(mlp(), mesh=dist.init_device_mesh("cpu", (2,)))))


@case(ranks=2)
def sharded_optimizer():
    from torch.distributed.optim import ZeroRedundancyOptimizer

    model = DistributedDataParallel(mlp(norm=True))
    fit(model, ZeroRedundancyOptimizer(model.parameters(), Adam))


@case(ranks=2)
def accumulation_under_no_sync():
    model, optimizer = with_sgd(DistributedDataParallel(mlp()))
    for index, (x, y) in enumerate(epochs(model), 1):
        with model.no_sync() if index % 4 else contextlib.nullcontext():
            (F.cross_entropy(model(x), y) / 4).backward()
        if index % 4 == 0:
            optimizer.step()
            optimizer.zero_grad()


@case(ranks=2)
def manual_all_reduce():
    model, optimizer = with_sgd(mlp(norm=True))
    for x, y in epochs(model):
        optimizer.zero_grad()
        F.cross_entropy(model(x), y).backward()
        average_gradients(model)
        optimizer.step()


@case(ranks=2)
def local_sgd():
    model, optimizer = with_sgd(mlp())
    for step, (x, y) in enumerate(epochs(model), 1):
        update(optimizer, F.cross_entropy(model(x), y))
        if step % 4 == 0:
            for parameter in model.parameters():
                dist.all_reduce(parameter.data.div_(2))


@case()
def stream_split_among_workers():
    class Stream(IterableDataset):
        epoch = 0

        def __iter__(self):
            samples, worker = zip(*points(seed=2 + self.epoch), strict=True), get_worker_info()
            return itertools.islice(samples, worker.id, None, worker.num_workers)

    stream = Stream()
    loader = DataLoader(stream, BATCH, num_workers=2)
    fit(*with_sgd(mlp()), loader, after=lambda epoch, _: setattr(stream, "epoch", epoch + 1))


@case()
def compiled_whole_graph_with_flex_attention():
    from torch.nn.attention.flex_attention import flex_attention

    model, optimizer = with_sgd(mlp())
    compiled = torch.compile(model, fullgraph=True)

    def attend(*_):
        q = torch.randn(1, 1, 8, 16)
        with torch.no_grad():
            print(flex_attention(q, q, q).sum(), torch.cond(q.sum() > 0, torch.sin, torch.cos, (q,)).sum())

    fit(compiled, optimizer, after=attend)


@case()
def exported_and_traced_after_each_epoch():
    model, optimizer = with_sgd(mlp())

    def export(*_):
        torch.jit.trace(model, torch.randn(2, FEATURES)).save("traced.pt")
        torch.export.save(torch.export.export(model, (torch.randn(2, FEATURES),)), "model.pt2")
        torch.save(model, "whole.pt")
        torch.load("whole.pt", weights_only=False)
        copy.deepcopy(optimizer)

    fit(model, optimizer, after=export)


@case()
def per_sample_gradients_with_vmap():
    model, optimizer = with_sgd(mlp(dropout=0))

    def loss(weights, x, y):
        return F.cross_entropy(torch.func.functional_call(model, weights, x[None]), y[None])

    for x, y in epochs(model):
        weights = {k: v.detach() for k, v in model.named_parameters()}
        grads = torch.func.vmap(torch.func.grad(loss), (None, 0, 0))(weights, x, y)
        for k, p in model.named_parameters():
            p.grad = grads[k].mean(0)
        optimizer.step()


@case()
def updated_by_hand():
    model = mlp()
    for x, y in epochs(model):
        F.cross_entropy(model(x), y).backward()
        with torch.no_grad():
            for p in model.parameters():
                p -= 0.05 * p.grad
                p.grad.zero_()


@case()
def float32_copies_of_bfloat16_weights():
    model = nn.Sequential(mlp(outputs=FEATURES), nn.LayerNorm(FEATURES), mlp()).bfloat16()
    masters = [p.detach().float().requires_grad_() for p in model.parameters()]
    optimizer = Adam(masters, 1e-5)
    for _, x, y in draws():
        F.cross_entropy(model(x.bfloat16()), y).backward()
        for m, p in zip(masters, model.parameters(), strict=True):
            m.grad, p.grad = p.grad.float(), None
        optimizer.step()
        for m, p in zip(masters, model.parameters(), strict=True):
            p.data.copy_(m)


@case()
def fused_optimizer_with_a_scale_that_overflows():
    model = mlp()
    optimizer = AdamW(model.parameters(), fused=True)
    scaler = torch.amp.GradScaler("cpu", init_scale=2.0**60)
    for x, y in epochs(model):
        with torch.autocast("cpu", torch.float16):
            loss = F.cross_entropy(model(x), y)
        scaler.scale(loss).backward()
        scaler.unscale_(optimizer)
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        scaler.step(optimizer)
        scaler.update()
        optimizer.zero_grad()


@case()
def perceptual_loss_of_a_loaded_network():
    judge = mlp(inputs=CLASSES, dropout=0)
    judge.load_state_dict(mlp(inputs=CLASSES, dropout=0).state_dict())
    model, optimizer = with_sgd(mlp())
    for x, y in epochs(model):
        update(optimizer, F.mse_loss(judge(model(x)), judge(F.one_hot(y, CLASSES).float())))


@case()
def target_network_without_no_grad():
    online = mlp(dropout=0)
    target = copy.deepcopy(online)
    optimizer = Adam(online.parameters())
    for _, x, y in draws(200):
        update(
            optimizer,
            F.smooth_l1_loss(online(x).gather(1, y[:, None]).squeeze(1), 1 + 0.9 * target(x.flip(1)).max(1).values),
        )


@case()
def wasserstein_gan_with_five_critic_steps():
    g, d = mlp(outputs=FEATURES, norm=True), mlp(outputs=1)
    og, od = Adam(g.parameters()), Adam(d.parameters())
    fixed = torch.randn(BATCH, FEATURES)
    for _ in range(EPOCHS):
        for i, (x, _labels) in enumerate(training()):
            with torch.no_grad():
                fake = g(torch.randn_like(x))
            mix = (x + fake).requires_grad_()
            (slope,) = torch.autograd.grad(d(mix).sum(), mix, create_graph=True)
            update(od, d(fake).mean() - d(x).mean() + (slope.norm(dim=1) - 1).square().mean())
            if i % 5 == 0:
                d.eval()
                update(og, -d(g(torch.randn_like(x))).mean())
                d.train()
        with torch.no_grad():
            g(fixed).numpy()


@case()
def transformer_with_padding_masks():
    layer = nn.TransformerEncoderLayer(FEATURES, 2, 32, batch_first=True)

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.encoder = nn.TransformerEncoder(layer, 2)
            self.head = nn.Linear(FEATURES, CLASSES)
            self.recurrent = nn.LSTM(FEATURES, FEATURES, 2, dropout=0.1, batch_first=True)

        def forward(self, x):
            seq = x[:, None].expand(-1, 5, -1)
            pad = torch.arange(5)[None] >= 2 + (x[:, :1] > 0)
            return self.head(self.recurrent(self.encoder(seq, src_key_padding_mask=pad))[0][:, 0])

    fit(*with_sgd(Net()))


@case()
def lazy_layers_and_weight_norm():
    model = nn.Sequential(
        nn.LazyLinear(HIDDEN),
        nn.LazyBatchNorm1d(),
        nn.utils.parametrizations.spectral_norm(nn.Linear(HIDDEN, HIDDEN)),
        nn.utils.weight_norm(nn.Linear(HIDDEN, CLASSES)),
    )
    model(torch.randn(2, FEATURES))
    fit(*with_sgd(model))


@case()
def cross_validation():
    data = TensorDataset(*points())
    for fold in range(3):
        held = list(range(fold, ROWS, 3))
        rest = [i for i in range(ROWS) if i % 3 != fold]
        model, optimizer = with_sgd(mlp())
        scheduler = lr_scheduler.LinearLR(optimizer, 1, 0, EPOCHS)
        fit(
            model,
            optimizer,
            DataLoader(Subset(data, rest), BATCH, shuffle=True),
            DataLoader(Subset(data, held), BATCH),
            after=lambda *_, own=scheduler: own.step(),
        )


@case()
def refit_on_everything_after_validating():
    data = TensorDataset(*points())
    a, b = random_split(data, [0.8, 0.2])
    fit(*with_sgd(mlp()), DataLoader(a, BATCH, shuffle=True), DataLoader(b, BATCH))
    model, optimizer = with_sgd(mlp())
    for _ in range(2):
        for x, y in DataLoader(data, BATCH, shuffle=True):
            update(optimizer, F.cross_entropy(model(x), y))


@case()
def linear_probe_after_pretraining():
    encoder = mlp(outputs=FEATURES, norm=True)
    optimizer = Adam(encoder.parameters())
    for x, _ in epochs(encoder):
        update(optimizer, F.mse_loss(encoder(x), x))
    head, optimizer = with_sgd(nn.Linear(FEATURES, CLASSES))
    for x, y in training():
        update(optimizer, F.cross_entropy(head(encoder(x)), y))


@case()
def meta_learning_on_copies():
    model = mlp(dropout=0)
    for _, x, y in draws(40):
        learner = copy.deepcopy(model)
        inner = SGD(learner.parameters(), 0.1)
        for _ in range(3):
            update(inner, F.cross_entropy(learner(x), y))
        for p, q in zip(model.parameters(), learner.parameters(), strict=True):
            p.data.lerp_(q.data, 0.5)


@case()
def cycled_loader_with_persistent_workers():
    model, optimizer = with_sgd(mlp())
    loader = training(num_workers=2, persistent_workers=True)

    def forever():
        while True:
            yield from loader

    scheduler = lr_scheduler.CosineAnnealingLR(optimizer, 300)
    for step, (x, y) in zip(range(1, 301), forever(), strict=False):
        update(optimizer, F.cross_entropy(model(x), y))
        scheduler.step()
        if step % 150 == 0:
            validate(model)
            model.train()


@case()
def short_loader_cycled_beside_a_long_one():
    model, optimizer = with_sgd(mlp())
    few = DataLoader(TensorDataset(*points(64, 3)), BATCH, shuffle=True)
    for _ in range(EPOCHS):
        model.train()
        for (x, y), (u, v) in zip(training(), itertools.cycle(few), strict=False):
            update(optimizer, F.cross_entropy(model(x), y) + F.cross_entropy(model(u), v))
        validate(model)


@case()
def validation_without_no_grad():
    model, optimizer = with_sgd(mlp(norm=True))
    for _ in range(EPOCHS):
        model.train()
        for x, y in training():
            update(optimizer, F.cross_entropy(model(x), y))
        model.eval()
        print(sum(F.cross_entropy(model(x), y).item() for x, y in validation()))


@case()
def batches_with_a_bad_loss_are_skipped():
    model, optimizer = with_sgd(mlp())
    for i, (x, y) in enumerate(epochs(model)):
        loss = F.cross_entropy(model(x), y if i % 5 else torch.full_like(y, -100))
        if loss.isfinite():
            update(optimizer, loss)


@case()
def missing_targets_are_masked():
    model, optimizer = with_sgd(mlp(outputs=1), 0.01)
    for _, x, y in draws():
        t = y.float().masked_fill(y == 0, torch.nan)
        keep = ~t.isnan()
        update(optimizer, F.mse_loss(model(x).squeeze(1)[keep], t[keep]))


@case()
def quantile_and_chamfer_losses():
    model, optimizer = with_sgd(mlp(outputs=1), 0.01)
    for _, x, y in draws():
        p = model(x)
        t = y.float()
        gaps = (p - t).abs()
        update(
            optimizer,
            gaps.min(1).values.mean()
            + gaps.min(0).values.mean()
            + (torch.sign(t.view(-1, 1) - t) * (p - p.view(-1))).neg().relu().mean(),
        )


@case()
def accuracy_of_each_batch_after_its_step():
    model, optimizer = with_sgd(mlp())
    for x, y in epochs(model):
        update(optimizer, F.cross_entropy(model(x), y))
        with torch.no_grad():
            (model(x).argmax(1) == y).float().mean()


@case()
def one_cycle_over_all_batches():
    model, optimizer = with_sgd(mlp())
    loader = training()
    scheduler = lr_scheduler.OneCycleLR(optimizer, 0.1, epochs=EPOCHS, steps_per_epoch=len(loader))
    for x, y in epochs(model, loader):
        update(optimizer, F.cross_entropy(model(x), y))
        scheduler.step()


@case()
def under_accelerate():
    from accelerate import Accelerator

    accelerator = Accelerator(cpu=True, gradient_accumulation_steps=3)
    model = mlp()
    optimizer = AdamW(model.parameters())
    scheduler = lr_scheduler.LinearLR(optimizer, 1, 0, 48)
    model, optimizer, loader, held_out, scheduler = accelerator.prepare(
        model, optimizer, training(), validation(), scheduler
    )
    for _ in range(EPOCHS):
        model.train()
        for x, y in loader:
            with accelerator.accumulate(model):
                accelerator.backward(F.cross_entropy(model(x), y))
                if accelerator.sync_gradients:
                    accelerator.clip_grad_norm_(model.parameters(), 1.0)
                optimizer.step()
                scheduler.step()
                optimizer.zero_grad()
        validate(model, held_out)
        accelerator.save_state("state")


@case(ranks=2)
def sharded_by_the_first_fsdp():
    from torch.distributed.fsdp import FullyShardedDataParallel as FSDP

    model = FSDP(mlp(), device_id=torch.device("cpu"), use_orig_params=True)
    fit(*with_sgd(model))


@case(ranks=2)
def validation_on_the_first_rank_alone():
    model, optimizer = with_sgd(DistributedDataParallel(mlp(norm=True)))
    loader = training()
    for epoch in range(EPOCHS):
        model.train()
        loader.sampler.set_epoch(epoch)
        for x, y in loader:
            update(optimizer, F.cross_entropy(model(x), y))
        if dist.get_rank() == 0:
            validate(model.module)
        dist.barrier()


@case()
def augmentation_seeded_by_pytorch():
    class Noisy(TensorDataset):
        def __getitem__(self, i):
            x, y = super().__getitem__(i)
            return x + float(np.random.normal()) + random.random() + torch.randn(()), y

    fit(*with_sgd(mlp()), DataLoader(Noisy(*points()), BATCH, shuffle=True, num_workers=2))


@case()
def separate_backbone_tuned_in_eval_mode():
    backbone, head = mlp(outputs=FEATURES, norm=True).eval(), mlp()
    optimizer = SGD([*backbone.parameters(), *head.parameters()], 0.05)
    for _ in range(EPOCHS):
        head.train()
        for x, y in training():
            update(optimizer, F.cross_entropy(head(backbone(x)), y))
        backbone.eval(), head.eval()
        with torch.no_grad():
            print(sum(F.cross_entropy(head(backbone(x)), y).item() for x, y in validation()))


if __name__ == "__main__":
    main(CASES)
