"""Write and compile LLVM IR. The CPU, GPU and export back ends share this package."""
