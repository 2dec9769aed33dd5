#!/bin/sh
# Finds that train.py saves after every step, and proves that saving less often is faster with the very same losses.
# No run leaves a checkpoint behind, or resumes from another's. Options, such as --out, go to both commands.
set -eu
here=$(dirname "$0")

echo "== Why is it slow?"
stepscope profile --cwd "$here" "$@" -- python train.py

echo "== Does saving every 100 steps help?"
stepscope compare --cwd "$here" "$@" --require keep \
    --baseline "python train.py" \
    --candidate "python train.py --save-every 100"
