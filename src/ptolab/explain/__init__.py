"""Says why values are wrong: which ops stored them, where a NaN or an overflow arose, and whether rounding is to blame.

All of it works on a second run of the program, so a run whose results are right pays nothing.
"""
