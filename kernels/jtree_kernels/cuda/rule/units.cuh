// An entry's weight and share as integers, which are the same for all criteria.
#include "rule/arithmetic.cuh"

INLINE i64 weight_units(const Problem& p, double scale, const Entries& entries, i64 i) {
  return p.weighted ? greater(nearest(entries.weights[i] * scale), 1ll) : 1;
}

INLINE i64 row_units(const Problem& p, const Entries& entries, i64 i) {
  return p.shares ? greater(nearest(entries.shares[i] * (double)SHARED_ROW), 1ll) : 1;
}

INLINE i64 weight_of(const Problem& p, const Units& units, i64 i) {
  return p.weighted ? units.weights[i] : 1;
}
