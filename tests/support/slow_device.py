"""A device whose reads are slow: PyTorch's Python back end for PrivateUse1."""

DEVICE = """
torch.utils.backend_registration._setup_privateuseone_for_python_backend("slow")
reads, waits = [], []
torch.slow.synchronize = lambda: waits.append(1)
def on_device(host):
    tensor = torch._C._acc.create_empty_tensor(host.shape, host.dtype)
    tensor.host = host
    return tensor
def read(tensor):
    reads.append(1)
    time.sleep(0.005)
    return tensor.host
def copy(source, target, non_blocking=False):
    if target.is_cpu:
        return target.copy_(read(source))
    target.host.copy_(source if source.is_cpu else source.host)
    return target
library = torch.library.Library("aten", "IMPL")
for name, function in {
    "empty.memory_format": lambda size, dtype=None, **_: on_device(torch.empty(size, dtype=dtype)),
    "empty_strided": lambda size, stride, dtype=None, **_: on_device(torch.empty(size, dtype=dtype)),
    "_copy_from": copy,
    "_local_scalar_dense": lambda tensor: read(tensor).item(),
    "nonzero": lambda tensor: on_device(read(tensor).nonzero()),
    "index.Tensor": lambda tensor, indices: on_device(tensor.host[read(indices[0])]),
    "view": lambda tensor, size: on_device(tensor.host.view(size)),
    "select.int": lambda tensor, dim, index: on_device(tensor.host.select(dim, index)),
    "detach": lambda tensor: on_device(tensor.host),
    "clone": lambda tensor, **_: on_device(tensor.host.clone()),
}.items():
    library.impl(name, function, "PrivateUse1")
one, mask, optimizer = on_device(torch.ones(1)), on_device(torch.ones(1, dtype=torch.bool)), sgd()
"""
