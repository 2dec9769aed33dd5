"""bf16 autocast changes every number. Is that all rounding, or did something else change with it?"""

import json
import shlex
import subprocess
import sys
from pathlib import Path

train = shlex.join([sys.executable, str(Path(__file__).with_name("diverge_train.py"))])


def diverge(options: str) -> dict:
    command = ["stepscope", "tensors", "diverge", "--baseline", train, "--candidate", f"{train} {options}", "--json"]
    answer = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=False).stdout)
    print(answer["verdict"], answer["first"]["reason"])
    return answer["first"]


first = diverge("--bf16")
assert (first["step"], first["name"], first["phase"], first["likely"]) == (1, "0", "forward", "rounding")
assert first["candidate"]["dtype"] == "bfloat16"

first = diverge("--bf16 --lr 0.002")  # the rounding does not hide this
assert (first["step"], first["phase"], first["likely"]) == (1, "optimizer", "bug")
