"""`python -m stepscope` runs the native executable that came in the same wheel."""

import importlib.metadata
import os
import sys

for file in importlib.metadata.files("stepscope") or ():
    if file.name == "stepscope":
        os.execv(str(file.locate()), ["stepscope", *sys.argv[1:]])
sys.exit("stepscope: the executable is missing from this installation; install stepscope again")
