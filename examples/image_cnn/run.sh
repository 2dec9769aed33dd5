#!/bin/sh
# Finds the per-sample augmentation in train.py, and proves that augmenting whole batches is faster at the same work.
# Options, such as --out, go to both commands.
set -eu
here=$(dirname "$0")

echo "== Why is it slow?"
stepscope profile --cwd "$here" "$@" -- python train.py

echo "== Does augmenting whole batches help?"
stepscope compare --cwd "$here" "$@" --require keep \
    --baseline "python train.py" \
    --candidate "python train.py --augment batch"
