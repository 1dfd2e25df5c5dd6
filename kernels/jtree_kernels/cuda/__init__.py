"""The CUDA back end: CuPy launchers beside their .cu files. Importing it does not import CuPy."""
