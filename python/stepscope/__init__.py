"""stepscope: why a training run is slow, which line is to blame, and proof of the fix."""
