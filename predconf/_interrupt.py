"""Ctrl-C ends the command quietly while it loads. Programs that import predconf are left alone.

Python imports the whole package before any of the command's code, so this is imported first.
"""

import os
import signal
import sys
from pathlib import Path


def _leave(*_: object) -> None:
    # An exception would not do: some compiled modules report it as a failed import.
    os._exit(130)


def finish_loading() -> None:
    """From now on Ctrl-C raises KeyboardInterrupt, so that unfinished files are removed."""
    if signal.getsignal(signal.SIGINT) is _leave:
        signal.signal(signal.SIGINT, signal.default_int_handler)


# The script or the module that Python was told to run stands just before its arguments.
_PROGRAM = Path("".join(sys.orig_argv[-len(sys.argv) :][:1])).stem.removeprefix("-m")
if _PROGRAM == "predconf" and signal.getsignal(signal.SIGINT) is signal.default_int_handler:
    signal.signal(signal.SIGINT, _leave)
