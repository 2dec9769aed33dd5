"""Training scripts with one bug each: `python bugs.py CASE`, under torchrun for those with two ranks.

A trailing comment marks each line that a user may be sent to, or the lines that needed a call which is missing.
"""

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
    squared_error,
    training,
    update,
    validate,
    validation,
    with_sgd,
)
from torch import nn
from torch.nn import functional as F
from torch.nn.parallel import DistributedDataParallel
from torch.optim import SGD, Adam, lr_scheduler, swa_utils
from torch.utils.data import DataLoader, Dataset, IterableDataset, TensorDataset, random_split

CASES = {}


def case(finding, ranks=1):
    def register(function):
        CASES[function.__name__] = (function, finding, ranks)
        return function

    return register


@case("parameter_not_updated")
def head_replaced():
    model, optimizer = with_sgd(mlp(outputs=1000))
    model[-1] = nn.Linear(HIDDEN, CLASSES)  # cause
    fit(model, optimizer)


@case("parameter_not_updated")
def layers_in_a_plain_list():
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.blocks = [nn.Linear(FEATURES, FEATURES) for _ in range(2)]  # cause
            self.head = mlp()

        def forward(self, x):
            for block in self.blocks:
                x = x + block(x).relu()
            return self.head(x)

    fit(*with_sgd(Net()))  # cause


@case("parameter_not_updated")
def graph_cut_by_numpy():
    model, optimizer = with_sgd(nn.Sequential(mlp(outputs=FEATURES), mlp()))
    for x, y in epochs(model):
        features = torch.from_numpy(np.clip(model[0](x).detach().numpy(), -5, 5))  # cause
        update(optimizer, F.cross_entropy(model[1](features), y))


@case("parameter_not_updated")
def unfrozen_outside_the_optimizer():
    model = nn.Sequential(nn.Linear(FEATURES, FEATURES).requires_grad_(False), mlp())
    optimizer = Adam(p for p in model.parameters() if p.requires_grad)  # cause
    fit(model, optimizer, after=lambda *_: model.requires_grad_(True))  # cause


@case("gradients_not_cleared")
def no_zero_grad():
    model = mlp()
    optimizer = Adam(model.parameters())
    for step, x, y in draws():
        F.cross_entropy(model(x), y).backward()  # cause
        optimizer.step()  # cause
        if step % 25 == 0:
            validate(model)
            model.train()


@case("gradients_not_cleared")
def cleared_once_an_epoch():
    model = mlp()
    optimizer, scaler = Adam(model.parameters()), torch.amp.GradScaler("cpu")
    for _ in range(EPOCHS):
        model.train()
        optimizer.zero_grad()  # cause
        for x, y in training():
            scaler.scale(F.cross_entropy(model(x), y)).backward()  # cause
            scaler.step(optimizer)  # cause
            scaler.update()
        validate(model)


@case("gradients_not_cleared")
def one_of_two_optimizers_cleared():
    model = nn.Sequential(mlp(outputs=FEATURES), mlp())
    encoder_optimizer, decoder_optimizer = Adam(model[0].parameters()), Adam(model[1].parameters())
    for x, y in epochs(model):
        encoder_optimizer.zero_grad()  # cause
        F.cross_entropy(model(x), y).backward()  # cause
        encoder_optimizer.step()
        decoder_optimizer.step()  # cause


@case("gradients_not_cleared")
def closure_without_zero_grad():
    def closure():
        loss = F.cross_entropy(model(x), y)
        loss.backward()  # cause
        return loss

    model = mlp()
    optimizer = Adam(model.parameters())
    for x, y in epochs(model):  # noqa: B007
        optimizer.step(closure)  # cause


@case("training_in_eval_mode")
def train_called_once():
    model, optimizer = with_sgd(mlp())
    model.train()
    for _ in range(EPOCHS):
        for x, y in training():
            update(optimizer, F.cross_entropy(model(x), y))
        model.eval()  # cause
        with torch.no_grad():
            print(sum(F.cross_entropy(model(x), y).item() for x, y in validation()))


@case("training_in_eval_mode")
def periodic_evaluation_never_switches_back():
    model, optimizer = with_sgd(mlp(dropout=0, norm=True))
    held_x, held_y = points(96, seed=1)
    for step, x, y in draws(200):
        update(optimizer, F.cross_entropy(model(x), y))
        if step % 50 == 0:
            model.eval()  # cause
            with torch.no_grad():
                print(step, (model(held_x).argmax(1) == held_y).float().mean().item())


@case("training_in_eval_mode")
def only_the_head_switched_back():
    model, optimizer = with_sgd(nn.Sequential(mlp(outputs=FEATURES, norm=True), mlp()))
    for _ in range(EPOCHS):
        model[1].train()  # cause
        for x, y in training():
            update(optimizer, F.cross_entropy(model(x), y))
        model.eval()  # cause
        with torch.inference_mode():
            print(sum(F.cross_entropy(model(x), y).item() for x, y in validation()))


@case("evaluation_in_train_mode")
def no_eval_call():
    model, optimizer = with_sgd(mlp())
    for _ in range(EPOCHS):
        model.train()
        for x, y in training():
            update(optimizer, F.cross_entropy(model(x), y))
        with torch.no_grad():
            print(sum((model(x).argmax(1) == y).sum().item() for x, y in validation()))  # cause


@case("evaluation_in_train_mode")
def batch_norm_learns_from_validation():
    model, optimizer = with_sgd(mlp(dropout=0, norm=True))
    held_x, held_y = points(96, seed=1)
    for step, x, y in draws():
        update(optimizer, F.cross_entropy(model(x), y))
        if step % 25 == 0:
            with torch.inference_mode():
                print(step, F.cross_entropy(model(held_x), held_y).item())  # cause


@case("evaluation_in_train_mode")
def functional_dropout_ignores_the_mode():
    class Net(nn.Sequential):
        def forward(self, x):
            return self[1](F.dropout(self[0](x).relu(), 0.3))  # cause

    fit(*with_sgd(Net(nn.Linear(FEATURES, HIDDEN), nn.Linear(HIDDEN, CLASSES))))


@case("evaluation_in_train_mode")
def eval_called_on_the_other_copy():
    model, optimizer = with_sgd(mlp())
    ema = swa_utils.AveragedModel(model, multi_avg_fn=swa_utils.get_ema_multi_avg_fn(0.9))
    for _ in range(EPOCHS):
        model.train()
        for x, y in training():
            update(optimizer, F.cross_entropy(model(x), y))
            ema.update_parameters(model)
        model.eval()  # cause
        with torch.no_grad():
            print(sum(F.cross_entropy(ema(x), y).item() for x, y in validation()))  # cause


@case("repeated_data", ranks=2)
def no_set_epoch():
    model, optimizer = with_sgd(DistributedDataParallel(mlp()))
    data = TensorDataset(*points())
    loader = DataLoader(data, BATCH, sampler=torch.utils.data.DistributedSampler(data))  # cause
    for _ in range(EPOCHS):
        model.train()
        for x, y in loader:  # cause
            update(optimizer, F.cross_entropy(model(x), y))
        validate(model)


@case("repeated_data", ranks=2)
def no_distributed_sampler():
    loader = DataLoader(TensorDataset(*points()), BATCH, shuffle=True)  # cause
    fit(*with_sgd(DistributedDataParallel(mlp())), loader)


@case("repeated_data")
def seeded_in_every_epoch():
    model, optimizer = with_sgd(mlp())
    loader = DataLoader(TensorDataset(*points()), BATCH, shuffle=True)
    for _ in range(EPOCHS):
        torch.manual_seed(42)  # cause
        model.train()
        for x, y in loader:  # cause
            update(optimizer, F.cross_entropy(model(x), y))
        validate(model)


@case("repeated_data")
def generator_copied_into_workers():
    class RandomCrops(Dataset):
        def __init__(self):
            self.signal, self.rng = points()[0].flatten(), np.random.default_rng(0)  # cause

        def __len__(self):
            return ROWS

        def __getitem__(self, _):
            start = self.rng.integers(len(self.signal) - FEATURES)  # cause
            crop = self.signal[start : start + FEATURES].clone()
            return crop, crop[:CLASSES].argmax()

    fit(*with_sgd(mlp()), DataLoader(RandomCrops(), BATCH, shuffle=True, num_workers=2))  # cause


@case("repeated_data")
def stream_not_split_among_workers():
    class Stream(IterableDataset):
        epoch = 0

        def __iter__(self):
            return zip(*points(ROWS // 2, seed=2 + self.epoch), strict=True)  # cause

    stream = Stream()
    loader = DataLoader(stream, BATCH, num_workers=2)  # cause
    fit(*with_sgd(mlp()), loader, after=lambda epoch, _: setattr(stream, "epoch", epoch + 1))


@case("evaluation_data_in_training")
def trained_on_the_unsplit_set():
    data = TensorDataset(*points())
    _, held_out = random_split(data, [0.8, 0.2])
    loader = DataLoader(data, BATCH, shuffle=True)  # cause
    fit(*with_sgd(mlp()), loader, DataLoader(held_out, 2 * BATCH))  # cause


@case("evaluation_data_in_training")
def split_twice():
    data = TensorDataset(*points())
    loader = DataLoader(random_split(data, [0.8, 0.2])[0], BATCH, shuffle=True, num_workers=1)  # cause
    held_out = DataLoader(random_split(data, [0.8, 0.2])[1], BATCH)  # cause
    fit(*with_sgd(mlp()), loader, held_out)


@case("evaluation_data_in_training")
def oversampled_before_the_split():
    x, y = points()
    rows = torch.cat([torch.arange(ROWS), (y == 0).nonzero().flatten().repeat(3)])  # cause
    train, held_out = random_split(TensorDataset(x[rows], y[rows]), [0.8, 0.2])  # cause
    fit(*with_sgd(mlp()), DataLoader(train, BATCH, shuffle=True), DataLoader(held_out, BATCH))  # cause


@case("evaluation_data_in_training")
def slices_overlap():
    model, optimizer = with_sgd(mlp())
    inputs, labels = points()
    for step, x, y in draws(data=(inputs[:640], labels[:640])):
        update(optimizer, F.cross_entropy(model(x), y))
        if step % 25 == 0:
            model.eval()
            with torch.no_grad():
                print(step, F.cross_entropy(model(inputs[-640:]), labels[-640:]).item())  # cause
            model.train()


@case("ranks_diverge", ranks=2)
def wrapper_bypassed():
    model, optimizer = with_sgd(DistributedDataParallel(mlp()))
    for x, y in epochs(model):
        update(optimizer, F.cross_entropy(model.module(x), y))  # cause


@case("ranks_diverge", ranks=2)
def every_forward_under_no_sync():
    model, optimizer = with_sgd(DistributedDataParallel(mlp()))
    for index, (x, y) in enumerate(epochs(model), 1):
        with model.no_sync():  # cause
            (F.cross_entropy(model(x), y) / 2).backward()  # cause
        if index % 2 == 0:
            optimizer.step()
            optimizer.zero_grad()


@case("ranks_diverge", ranks=2)
def head_outside_the_wrapper():
    head = nn.Linear(HIDDEN, CLASSES)  # cause
    model, optimizer = with_sgd(nn.Sequential(DistributedDataParallel(mlp(outputs=HIDDEN)), head))  # cause
    for x, y in epochs(model):
        update(optimizer, F.cross_entropy(model(x), y))  # cause


@case("ranks_diverge", ranks=2)
def initial_weights_not_broadcast():
    torch.manual_seed(dist.get_rank())  # cause
    model, optimizer = with_sgd(mlp())  # cause
    for x, y in epochs(model):
        optimizer.zero_grad()
        F.cross_entropy(model(x), y).backward()
        average_gradients(model)
        optimizer.step()


@case("non_finite")
def log_of_an_underflowed_softmax():
    model, optimizer = with_sgd(mlp())
    for x, y in epochs(model):
        log_probabilities = (model(x) / 0.001).softmax(1).log()  # cause
        update(optimizer, -(F.one_hot(y, CLASSES) * log_probabilities).sum(1).mean())


@case("non_finite")
def square_root_of_zero_in_backward():
    model, optimizer = with_sgd(mlp())
    for x, y in epochs(model):
        scores = model(x)
        distances = (scores[:, None] - scores[None]).square().sum(2).sqrt()  # cause
        update(optimizer, F.cross_entropy(scores, y) + 0.1 * distances[y[:, None] == y[None]].mean())


@case("non_finite")
def attention_row_wholly_masked():
    model, optimizer = with_sgd(mlp())
    hidden = torch.ones(BATCH, BATCH, dtype=torch.bool).triu()  # cause
    for x, y in epochs(model):
        scores = model(x)
        weights = (scores @ scores.T).masked_fill(hidden, -torch.inf).softmax(1)  # cause
        update(optimizer, F.cross_entropy(scores + weights @ scores, y))


@case("non_finite")
def class_absent_from_a_batch():
    model, optimizer = with_sgd(mlp())
    for step, x, y in draws(200):
        losses, members = F.cross_entropy(model(x), y, reduction="none"), F.one_hot(y, CLASSES).float()
        update(optimizer, ((losses @ members) / members.sum(0)).mean())  # cause
        if step % 50 == 0:
            validate(model)
            model.train()


@case("loss_broadcast")
def mse_of_a_column_and_a_row():
    model, optimizer = with_sgd(mlp(outputs=1), 0.01)
    criterion = nn.MSELoss()
    for x, y in epochs(model, criterion=squared_error):
        update(optimizer, criterion(model(x), y.float()))  # cause


@case("loss_broadcast")
def sample_weights_in_a_column():
    model, optimizer = with_sgd(mlp())
    class_weights = torch.tensor([[0.5], [1.0], [1.0], [1.5]])
    for x, y in epochs(model):
        update(optimizer, (F.cross_entropy(model(x), y, reduction="none") * class_weights[y]).mean())  # cause


@case("loss_broadcast")
def temporal_difference_target():
    critic, optimizer = with_sgd(mlp(outputs=1, dropout=0), 0.01)
    for _, state, reward in draws():
        with torch.no_grad():
            target = reward + 0.9 * critic(state.roll(1, 1))  # cause
        update(optimizer, (critic(state) - target).pow(2).mean())  # cause


@case("softmax_twice")
def softmax_layer_before_cross_entropy():
    model, optimizer = with_sgd(nn.Sequential(mlp(), nn.Softmax(1)))  # cause
    criterion = nn.CrossEntropyLoss()
    for x, y in epochs(model, criterion=criterion):
        update(optimizer, criterion(model(x), y))  # cause


@case("softmax_twice")
def sigmoid_before_a_loss_with_logits():
    model, optimizer = with_sgd(mlp(outputs=1))
    for _, x, y in draws():
        probability = torch.sigmoid(model(x)).view(-1)  # cause
        update(optimizer, F.binary_cross_entropy_with_logits(probability, (y > 1).float()))  # cause


@case("softmax_twice")
def probabilities_given_as_logits():
    policy, optimizer = with_sgd(mlp(dropout=0))
    for _, state, best in draws():
        probabilities = F.softmax(policy(state), -1)  # cause
        choices = torch.distributions.Categorical(logits=probabilities)  # cause
        action = choices.sample()
        update(optimizer, -(choices.log_prob(action) * (action == best)).mean())


@case("misplaced_clipping")
def clipped_before_backward():
    model, optimizer = with_sgd(mlp())
    for x, y in epochs(model):
        optimizer.zero_grad()
        loss = F.cross_entropy(model(x), y)
        nn.utils.clip_grad_norm_(model.parameters(), 0.25)  # cause
        loss.backward()
        optimizer.step()


@case("misplaced_clipping")
def values_clipped_after_the_step():
    model, optimizer = with_sgd(mlp())
    for _, x, y in draws():
        F.cross_entropy(model(x), y).backward()
        optimizer.step()
        nn.utils.clip_grad_value_(model.parameters(), 0.05)  # cause
        model.zero_grad(set_to_none=False)


@case("misplaced_clipping")
def clipped_while_scaled():
    model, optimizer = with_sgd(mlp())
    scaler = torch.amp.GradScaler("cpu", init_scale=1024)
    for x, y in epochs(model):
        optimizer.zero_grad()
        with torch.autocast("cpu", torch.float16):
            loss = F.cross_entropy(model(x), y)
        scaler.scale(loss).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)  # cause
        scaler.step(optimizer)
        scaler.update()


@case("scheduler_mismatch")
def scheduler_never_stepped():
    model, optimizer = with_sgd(mlp())
    scheduler = lr_scheduler.StepLR(optimizer, 1, 0.5)  # cause
    fit(model, optimizer, after=lambda *_: print("lr", scheduler.get_last_lr()))


@case("scheduler_mismatch")
def epoch_decay_at_every_batch():
    model, optimizer = with_sgd(mlp())
    scheduler = lr_scheduler.ExponentialLR(optimizer, 0.1)  # cause
    for x, y in epochs(model):
        update(optimizer, F.cross_entropy(model(x), y))
        scheduler.step()  # cause


@case("scheduler_mismatch")
def total_counted_in_epochs():
    model, optimizer = with_sgd(mlp())
    scheduler = lr_scheduler.LambdaLR(optimizer, lambda step: max(0.0, 1 - step / EPOCHS))  # cause
    for x, y in epochs(model):
        update(optimizer, F.cross_entropy(model(x), y))
        scheduler.step()  # cause


@case("scheduler_mismatch")
def scheduler_of_a_replaced_optimizer():
    model, optimizer = with_sgd(mlp())
    scheduler = lr_scheduler.CosineAnnealingLR(optimizer, EPOCHS)  # cause
    optimizer = SGD(model.parameters(), 0.05, weight_decay=1e-4)  # cause
    fit(model, optimizer, after=lambda *_: scheduler.step())  # cause


@case("crash")
def checkpoint_folder_missing():
    model, optimizer = with_sgd(mlp())
    fit(model, optimizer, after=lambda epoch, _: torch.save(model.state_dict(), f"checkpoints/{epoch}.pt"))  # cause


@case("crash")
def plateau_without_a_metric():
    model, optimizer = with_sgd(mlp())
    scheduler = lr_scheduler.ReduceLROnPlateau(optimizer)
    fit(model, optimizer, after=lambda *_: scheduler.step())  # cause


@case("crash")
def whole_checkpoint_loaded_as_weights():
    def keep_or_restore(epoch, _):
        if epoch == 0:
            torch.save({"model": model.state_dict()}, "best.pt")
        else:
            model.load_state_dict(torch.load("best.pt"))  # cause

    model, optimizer = with_sgd(mlp())
    fit(model, optimizer, after=keep_or_restore)


@case("short_crash")
def predictions_matched_with_all_labels():
    def accuracy(*_):
        with torch.no_grad():
            predictions = torch.cat([model(x).argmax(1) for (x,) in DataLoader(TensorDataset(inputs), BATCH)])
        print((predictions == labels).float().mean().item())  # cause

    model, optimizer = with_sgd(mlp())
    inputs, labels = points(seed=2)
    fit(model, optimizer, after=accuracy)


@case("short_crash")
def mean_of_every_twentieth_loss():
    model, optimizer = with_sgd(mlp())
    for _ in range(EPOCHS):
        model.train()
        logged = []
        for index, (x, y) in enumerate(training(), 1):
            update(optimizer, loss := F.cross_entropy(model(x), y))
            if index % 20 == 0:
                logged.append(loss.item())
        print(sum(logged) / len(logged))  # cause
        validate(model)


@case("gradients_not_cleared")
def updated_by_hand_without_clearing():
    model = mlp()
    for x, y in epochs(model):
        F.cross_entropy(model(x), y).backward()  # cause
        with torch.no_grad():
            for p in model.parameters():
                p -= 0.005 * p.grad


@case("crash", ranks=2)
def one_rank_fails_to_save():
    def save(*_):
        if dist.get_rank() == 1:
            torch.save({}, "missing/last.pt")  # cause

    fit(*with_sgd(DistributedDataParallel(mlp())), after=save)


@case("crash")
def validation_sample_fails_in_a_worker():
    class Held(Dataset):
        def __len__(self):
            return 64

        def __getitem__(self, i):
            return torch.zeros(FEATURES), None.label  # cause

    fit(*with_sgd(mlp()), held_out=DataLoader(Held(), BATCH, num_workers=1))


@case("training_in_eval_mode")
def one_long_epoch_that_evaluates_by_steps():
    model, optimizer = with_sgd(mlp())
    for step, (x, y) in enumerate(training(TensorDataset(*points(6400))), 1):
        update(optimizer, F.cross_entropy(model(x), y))
        if step % 150 == 0:
            validate(model)  # cause


@case("parameter_not_updated")
def zero_grad_between_backward_and_step():
    model, optimizer = with_sgd(mlp())
    for x, y in epochs(model):
        F.cross_entropy(model(x), y).backward()
        optimizer.zero_grad()  # cause
        optimizer.step()


@case("parameter_not_updated")
def step_never_called():
    model = mlp()
    optimizer = SGD(model.parameters(), 0.1)  # cause
    for x, y in epochs(model):
        optimizer.zero_grad()
        F.cross_entropy(model(x), y).backward()


@case("parameter_not_updated")
def layer_built_in_forward():
    class Net(nn.Sequential):
        def forward(self, x):
            return nn.Linear(HIDDEN, CLASSES)(self[0](x))  # cause

    fit(*with_sgd(Net(mlp(outputs=HIDDEN))))


@case("parameter_not_updated")
def parameter_hidden_behind_a_cast():
    model, optimizer = with_sgd(mlp())
    model.scale = nn.Parameter(torch.ones(CLASSES).double()).float()
    for x, y in epochs(model):
        optimizer.zero_grad()
        F.cross_entropy(model(x) * model.scale, y).backward(retain_graph=True)
        optimizer.step()


@case("parameter_not_updated")
def layer_left_out_of_forward():
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.a = mlp()
            self.b = nn.Linear(CLASSES, CLASSES)  # cause

        def forward(self, x):
            return self.a(x)

    fit(*with_sgd(Net()))


@case("parameter_not_updated")
def optimizer_of_another_model():
    _, optimizer = with_sgd(mlp())
    fit(mlp(), optimizer)  # cause


@case("scheduler_mismatch")
def cosine_of_epochs_at_every_batch():
    model, optimizer = with_sgd(mlp())
    scheduler = lr_scheduler.CosineAnnealingLR(optimizer, 100)
    for x, y in epochs(model, training(TensorDataset(*points(6400)))):
        update(optimizer, F.cross_entropy(model(x), y))
        scheduler.step()  # cause


@case("non_finite")
def nan_in_the_data():
    x, y = points()
    x[::7, 3] = torch.nan
    fit(*with_sgd(mlp()), training(TensorDataset(x, y), num_workers=1))


@case("non_finite")
def nan_gradient_under_a_scaler():
    model, optimizer = with_sgd(mlp())
    scaler = torch.amp.GradScaler("cpu")
    for x, y in epochs(model):
        out = model(x)
        optimizer.zero_grad()
        scaler.scale(F.cross_entropy(out, y) + (out * 0).sqrt().mean()).backward()  # cause
        scaler.step(optimizer)
        scaler.update()


@case("non_finite")
def learning_rate_far_too_high():
    model, optimizer = with_sgd(mlp(outputs=1), 5.0)
    fit(model, optimizer, criterion=squared_error)


@case("non_finite")
def adam_in_float16():
    model = mlp().half()
    optimizer = Adam(model.parameters())
    for _, x, y in draws():
        update(optimizer, F.cross_entropy(model(x.half()), y))


@case("repeated_data")
def numpy_seeded_alike_in_workers():
    class Noisy(TensorDataset):
        def __getitem__(self, i):
            x, y = super().__getitem__(i)
            return x + float(np.random.normal()), y

    loader = DataLoader(Noisy(*points()), BATCH, shuffle=True, num_workers=2, worker_init_fn=np.random.seed)  # cause
    fit(*with_sgd(mlp()), loader)


@case("loss_broadcast")
def masks_without_their_channel():
    model, optimizer = with_sgd(nn.Conv2d(1, 1, 1), 0.01)
    for _, x, _ in draws():
        images = x.view(-1, 4, 4)
        update(optimizer, F.l1_loss(model(images[:, None]), images * 2))  # cause


@case("evaluation_data_in_training")
def validation_loader_given_the_training_set():
    data = TensorDataset(*points())
    val_loader = DataLoader(data, BATCH)  # cause
    fit(*with_sgd(mlp()), training(data), val_loader)


@case("ranks_diverge", ranks=2)
def rate_lowered_on_one_rank():
    model, optimizer = with_sgd(DistributedDataParallel(mlp()))

    def decay(*_):
        if dist.get_rank() == 0:
            optimizer.param_groups[0]["lr"] /= 2

    fit(model, optimizer, after=decay)


@case("ranks_diverge", ranks=2)
def model_never_wrapped():
    fit(*with_sgd(mlp()))


@case("softmax_twice")
def probabilities_given_to_nll_loss():
    model, optimizer = with_sgd(mlp())
    for _, x, y in draws():
        update(optimizer, F.nll_loss(model(x).softmax(1), y))  # cause


@case("softmax_twice")
def softmax_again_in_a_written_out_loss():
    model, optimizer = with_sgd(nn.Sequential(mlp(), nn.Softmax(1)))
    for _, x, y in draws():
        update(optimizer, -(model(x).softmax(1).log() * F.one_hot(y, CLASSES)).mean())  # cause


@case("repeated_data")
def seeded_alike_for_every_sample():
    class Noisy(TensorDataset):
        def __getitem__(self, i):
            np.random.seed(0)
            x, y = super().__getitem__(i)
            return x + float(np.random.normal()), y

    fit(*with_sgd(mlp()), DataLoader(Noisy(*points()), BATCH, shuffle=True, num_workers=1))  # cause


@case("ranks_diverge", ranks=2)
def head_left_out_of_the_all_reduce():
    model = nn.Sequential(mlp(outputs=HIDDEN), nn.Linear(HIDDEN, CLASSES))  # cause
    optimizer = SGD(model.parameters(), 0.05)
    for x, y in epochs(model):
        optimizer.zero_grad()
        F.cross_entropy(model(x), y).backward()
        average_gradients(model[0])
        optimizer.step()


@case("training_in_eval_mode")
def never_in_train_mode():
    model, optimizer = with_sgd(mlp())
    model.eval()  # cause
    for _, x, y in draws():
        update(optimizer, F.cross_entropy(model(x), y))


@case("training_in_eval_mode")
def two_evaluations_and_no_train():
    model, optimizer = with_sgd(mlp())
    for _ in range(EPOCHS):
        for x, y in training():
            update(optimizer, F.cross_entropy(model(x), y))
        validate(model)
        validate(model, DataLoader(TensorDataset(*points(64, seed=2)), BATCH))  # cause


if __name__ == "__main__":
    main(CASES)
