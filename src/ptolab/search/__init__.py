"""`check`: chooses the arguments that the caller leaves out, runs the program on them, and proves what it can.

`symbolic/` turns a kernel into formulas. `goals.py` says which arguments are worth a run, `samples.py` has the solver
find them, and `trials.py` runs them. Only a run can give a finding, and only `proof/` can give a proof. `kernel.py`
drives these. `verdict.py` tells faults from preconditions, and finds their witnesses.
`folder.py` does the like for a build folder.
"""
