// The two passes over entries that describe a node. A whole block makes each call.
#include "criterion.cuh"

// Into a zeroed extent.
INLINE void measure_span(const Problem& p, const Summary& summary, const Entries& entries, const Span& span) {
  if (p.weighted) {
    i64 units = 0, heaviest = 0;
    for (i64 i = span.half + span.start + threadIdx.x; i < span.half + span.end; i += blockDim.x) {
      units += weight_units(p, summary.node.weight_scale, entries, i);
      heaviest = greater(heaviest, key_of(entries.weights[i]));
    }
    units = team_sum(units), heaviest = team_max(heaviest);
    if (threadIdx.x == 0) atomic_add(&summary.extent->units, units), atomicMax(&summary.extent->heaviest, heaviest);
  }
  Criterion::measure_targets(p, summary, entries, span);
}

// Also writes the `units`, after which no loop over entries needs a float64.
INLINE void add_up_span(const Problem& p, const Summary& summary, const Entries& entries, const Units& units,
                        const Span& span) {
  if (p.weighted) {  // which shares imply
    double scale = summary.node.weight_scale;
    i64 rows = 0, weight = 0;
    for (i64 i = span.start + threadIdx.x; i < span.end; i += blockDim.x) {
      i64 own_rows = row_units(p, entries, span.half + i);
      weight += units.weights[i] = weight_units(p, scale, entries, span.half + i);
      if (p.shares) units.rows[i] = (int)own_rows;
      rows += own_rows;
    }
    add_team_sum(summary.totals + ROWS, rows), add_team_sum(summary.totals + WEIGHT, weight);
  } else if (threadIdx.x == 0) {
    atomic_add(summary.totals + ROWS, span.end - span.start), atomic_add(summary.totals + WEIGHT, span.end - span.start);
  }
  Criterion::add_up_targets(p, summary, entries, units, span);
}
