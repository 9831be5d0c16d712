import gc
import os

# Small matrices run faster on one thread, and the test workers already fill the cores.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("MPLBACKEND", "Agg")


def pytest_collection_finish():
    # The imported libraries are many objects, which each full collection would walk again.
    gc.freeze()
