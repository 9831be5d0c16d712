"""This module runs the command line for ``python -m predconf``."""

import sys

from predconf._cli import main

if __name__ == "__main__":
    sys.exit(main())
