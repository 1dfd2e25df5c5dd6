"""Small nodes: whole subtrees from sorted lists, a node to a thread."""
