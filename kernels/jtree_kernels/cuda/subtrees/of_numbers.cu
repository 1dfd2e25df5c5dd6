// For tables without categorical features, which need not wait for the search of levels to compile.
#include "subtrees/depth_first.cuh"

HEAVY_KERNEL grow_subtrees(Problem p, Roots roots, Entries entries, Units units, Store store, Shelves shelves, Tree out) {
  take_roots<false>(Workshop{p, entries, units, store, shelves, out}, roots);
}
