"""The CUDA back end: .cu files, and the Python that launches them. It imports CuPy only on use."""
