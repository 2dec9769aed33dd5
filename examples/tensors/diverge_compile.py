"""Does torch.compile change the numbers by more than rounding? Compiling on the CPU needs a C++ compiler."""

import json
import shlex
import subprocess
import sys
from pathlib import Path

train = shlex.join([sys.executable, str(Path(__file__).with_name("diverge_train.py"))])
command = ["stepscope", "tensors", "diverge", "--baseline", train, "--candidate", f"{train} --compile", "--json"]
answer = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=False).stdout)
print(answer["verdict"], *answer["limits"], sep="\n")

first = answer["first"]
assert first["likely"] == "rounding" and first["relative_error"] < 1e-5
assert first["name"] == "" or first["phase"] != "forward"  # of the modules, only the whole model's output is seen
assert any("compiled region" in limit for limit in answer["limits"])
