"""The compiled modules, one for each ISA."""

import os
import sys

# A checkout has none, and borrows those of the installed package. It borrows nothing else.
__path__ += [os.path.join(folder, *__name__.split(".")) for folder in sys.path]
