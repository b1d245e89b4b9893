"""conftest.py puts this folder on PYTHONPATH, so that the tests' processes start and end sooner.

Nearly half of the time of `import torch` goes to the garbage collector, which finds nothing.
"""

import atexit
import gc

gc.set_threshold(200_000)
atexit.register(gc.freeze)  # or the last collection visits every object, just before the exit
