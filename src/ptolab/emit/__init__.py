"""Back ends. `emit.cpp` writes a verified, normalized module as C++ for pto-isa."""
