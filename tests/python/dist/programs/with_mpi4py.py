"""MPI is started by mpi4py or by Tilewright, and the program ends without finalising either."""

import importlib
import runpy
import sys

if sys.argv[1] == "first":
    importlib.import_module("mpi4py.MPI")
runpy.run_module("all_gather", run_name="__main__")
MPI = importlib.import_module("mpi4py.MPI")
if not MPI.Get_library_version().startswith("Open MPI v4."):
    assert MPI.Query_thread() == MPI.THREAD_MULTIPLE
    assert MPI.COMM_WORLD.allreduce(1) == 2
