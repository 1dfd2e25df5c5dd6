// Collecting the keys of the entries in the bins that are to be refined.
#include "rows/entries.cuh"
#include "rows/histogram.cuh"
#include "rows/segments.cuh"

// A block takes a QUAD of slots of one piece of a node.
KERNEL gather_segments(Problem p, Nodes nodes, Entries entries, Search search, Codes codes,
                       Histograms histograms, Segments segments) {
  Piece piece = piece_at(nodes, blockIdx.x / Quad::blocks_per_piece(search, QUAD));
  Quad quad(p, search, codes, histograms, piece.node, QUAD, [&](i64 slot) {
    i64 pair = piece.node * search.n_slots + slot;
    return segments.in_pair[pair] ? search.cuts[pair].feature : -1;
  });
  if (quad.is_empty()) return;
  const Open& node = nodes.open[piece.node];
  const int *rows = rows_in_half(entries, node), *of_bin[QUAD];
  UNROLLED for (int j = 0; j < QUAD; ++j)
    of_bin[j] = segments.of_cell + (quad.features[j] < 0 ? 0 : quad.histogram(p, histograms, j).first);
  for (i64 i = piece.start + threadIdx.x; i < piece.end; i += blockDim.x) {
    u64 own_codes = quad.read(codes, rows[i]);
    UNROLLED for (int j = 0; j < QUAD; ++j) {
      int bin = quad.bin(own_codes, j), position = quad.features[j] >= 0 && bin < quad.n_bins[j] ? of_bin[j][bin] : -1;
      if (position < 0 || !is_in_round(segments, segments.all[position])) continue;
      Segment& segment = segments.all[position];
      i64 to = segment.start - segments.round_start + atomicAdd(&segment.n_gathered, 1);
      segments.keys[to] = key_at(p.columns[quad.features[j]], rows[i]), segments.ids[to] = (int)(i - node.start);
    }
  }
}
