// For tables with categorical features. If their levels prove too many to list, the launch is repeated.
#include "subtrees/depth_first.cuh"

HEAVY_KERNEL grow_subtrees_with_levels(Problem p, Roots roots, Entries entries, Units units, Store store, Shelves shelves, Tree out) {
  take_roots<true>(Workshop{p, entries, units, store, shelves, out}, roots);
}
