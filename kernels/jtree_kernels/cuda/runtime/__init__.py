"""What knows nothing of trees: the device, its memory, and compiling and launching kernels."""
