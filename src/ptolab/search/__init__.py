"""`check`: chooses the arguments that the caller leaves out, and tells how much of the program the runs covered."""
