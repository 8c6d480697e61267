"""A caller's arguments: checking them, binding them to a kernel's parameters, and reading and comparing arrays."""
