// What bounding, gathering and refinement share.
#include "runtime/basics.cuh"

// Orders one pair's cuts: by grade, then from the left, where a bin's upper edge follows its inside.
// It is 0 for no cut.
INLINE i64 ranking(i64 grade, int bin, bool at_edge) {
  constexpr int N_POSITIONS = 2 << MAX_BITS;
  return grade == NO_CUT ? 0 : (grade + 1) * N_POSITIONS + (N_POSITIONS - 1 - 2 * bin - at_edge);
}

INLINE bool is_in_round(const Segments& segments, const Segment& segment) {
  return segments.round_start <= segment.start && segment.start < segments.round_end;
}
