"""Tasks, their dependencies and the devices that run them, after simpler, the runtime under PyPTO."""
