// Finding a node's entries, and the tally of where they go.
#include "runtime/basics.cuh"

INLINE Piece piece_at(const Nodes& nodes, i64 index) {
  if (nodes.pieces) return nodes.pieces[index];
  return Piece{index, nodes.open[index].start, nodes.open[index].end};
}

// What to add to a position to find the entry in a node's half.
INLINE i64 half_of(const Entries& entries, i64 depth) { return (depth & 1) * entries.half_size; }

INLINE const int* rows_in_half(const Entries& entries, const Open& node) {
  return entries.rows + half_of(entries, node.depth);
}

// A node's tally has the COUNT and WEIGHT of each place.
INLINE i64 tally_at(const Division& division, i64 index) { return index * PER_PLACE * (division.max_children + 1); }
INLINE i64 count_at(const i64* tally, int place) { return tally[PER_PLACE * place + COUNT]; }
INLINE i64 weight_at(const i64* tally, int place) { return tally[PER_PLACE * place + WEIGHT]; }
