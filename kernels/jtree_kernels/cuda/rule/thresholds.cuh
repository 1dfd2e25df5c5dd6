// The threshold that a cut between two keys gets.
#include "rule/arithmetic.cuh"
#include "runtime/team.cuh"

// A cut at a bin's edge does not say which keys lie on either side of it, so a block looks.
struct Neighbours {
  i64 boundary, below = LOWEST, above = MISSING_KEY;

  INLINE void include(i64 key) {
    if (key <= boundary) below = greater(below, key);
    else above = lesser(above, key);
  }

  INLINE void record(Cut& cut) const {
    i64 nearest_below = team_max(below), nearest_above = team_min(above);
    if (threadIdx.x == 0) atomicMax(&cut.below, nearest_below), atomicMin(&cut.above, nearest_above);
  }
};

// A conversion would flush what float32 holds as a denormal.
INLINE double as_float32(double value) {
  if (fabs(value) < power_of_two(-126)) return rint(value * power_of_two(149)) * power_of_two(-149);
  return (double)(float)value;
}

// From the keys on either side of a cut.
INLINE void set_threshold(const Rule& rule, Cut& cut) {
  if (cut.above == MISSING_KEY) {
    cut.threshold = infinity(), cut.needs_float64 = false;
    return;
  }
  double below = value_of(cut.below), above = value_of(cut.above), middle = below / 2 + above / 2;
  cut.threshold = value_of(rule.random_cuts ? cut.boundary : key_of(below <= middle && middle < above ? middle : below));
  cut.needs_float64 = !(as_float32(below) <= cut.threshold && cut.threshold < as_float32(above));
}
