"""The rule's arithmetic, draws and criteria, as headers: the twins of `jtree_kernels.rule`."""
