// The passes of totals.cuh over a batch. A block takes a piece.
#include "rows/entries.cuh"
#include "rows/totals.cuh"

INLINE Span span_of(const Nodes& nodes, const Entries& entries, const Piece& piece) {
  return Span{piece.start, piece.end, half_of(entries, nodes.open[piece.node].depth)};
}

KERNEL measure_pieces(Problem p, Nodes nodes, Entries entries) {
  Piece piece = piece_at(nodes, blockIdx.x);
  measure_span(p, summary_of(p, nodes, piece.node), entries, span_of(nodes, entries, piece));
}

KERNEL add_up_pieces(Problem p, Nodes nodes, Entries entries, Units units) {
  Piece piece = piece_at(nodes, blockIdx.x);
  add_up_span(p, summary_of(p, nodes, piece.node), entries, units, span_of(nodes, entries, piece));
}
