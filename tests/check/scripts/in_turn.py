"""Runs many cases from one import of PyTorch, each in a process of its own, and prints its id."""

import gc
import os
import sys
import traceback

import bugs
import meant
import parts
import torch._dynamo  # noqa: F401

gc.collect()
for name in sys.argv[1:]:
    if not (child := os.fork()):
        try:
            sys.argv[1:] = [name]
            parts.main(bugs.CASES | meant.CASES)
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    print(f"\ncase {name} {child} {os.waitpid(child, 0)[1]}", flush=True)
