"""What several test files share, by job. Fixtures are in conftest.py."""

import os

# The tests run side by side. The libraries read these on import, and this file comes before them.
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", OPENCV_FOR_THREADS_NUM="1")
