"""The C++ front end. clang compiles a kernel against a thin header, and its LLVM IR is lifted to ptolab's IR."""
