"""A forward hook, left over from debugging, takes quantiles of a layer's weights."""

from parts import FIXED, batches, learn, mlp, sgd

quantiles = {}


def watch(module, _inputs, _output):
    quantiles[module] = module.weight.detach().quantile(0.99)  # cause


model = mlp()
optimizer = sgd(model)
if not FIXED:
    model[0].register_forward_hook(watch)
for x, y in batches():
    learn(model, optimizer, x, y)
