"""See a value inside a CUDA graph, and catch the replay in which it overflows. Needs an NVIDIA GPU."""

import torch
from stepscope.tensors import CheckAction, RecordAction, TensorProbe


def main(device="cuda"):
    x = torch.full((4,), 100.0, dtype=torch.float16, device=device)
    with TensorProbe("square", [RecordAction(), CheckAction()]) as probe:
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            probe(x * x).sqrt()

        graph.replay()
        assert probe.snapshot().tensor().tolist() == [10_000] * 4
        for _ in range(3):
            x *= 2
            graph.replay()

        status = probe.check_status()
        print(status.message)
        assert status.replay_index == 3  # 400 * 400 is too large for float16


if __name__ == "__main__":
    main()
