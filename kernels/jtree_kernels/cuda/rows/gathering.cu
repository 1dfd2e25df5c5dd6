// Collecting the keys of the entries in the bins that are to be refined.
#include "rows/entries.cuh"
#include "rows/histogram.cuh"
#include "rows/segments.cuh"

// A block takes one feature of one piece of a node.
KERNEL gather_segments(Problem p, Nodes nodes, Entries entries, Search search, Codes codes,
                       Histograms histograms, Segments segments) {
  Piece piece = piece_at(nodes, blockIdx.x / search.n_slots);
  i64 slot = blockIdx.x % search.n_slots, pair = piece.node * search.n_slots + slot;
  if (!segments.in_pair[pair]) return;
  const Open& node = nodes.open[piece.node];
  int feature = search.cuts[pair].feature;
  Histogram histogram = histogram_of(p, histograms, piece.node, slot, feature);
  Column column = p.columns[feature];
  const int* rows = rows_in_half(entries, node);
  for (i64 i = piece.start + threadIdx.x; i < piece.end; i += blockDim.x) {
    int bin = bin_of(codes, histogram, feature, rows[i]);
    int position = bin < histogram.n_bins ? segments.of_cell[histogram.first + bin] : -1;
    if (position < 0 || !is_in_round(segments, segments.all[position])) continue;
    Segment& segment = segments.all[position];
    i64 to = segment.start - segments.round_start + atomicAdd(&segment.n_gathered, 1);
    segments.keys[to] = key_at(column, rows[i]), segments.ids[to] = (int)(i - node.start);
  }
}
