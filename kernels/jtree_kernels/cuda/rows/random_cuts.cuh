// Drawing a threshold between the extremes of one feature in one node.
#include "rule/arithmetic.cuh"
#include "rule/draws.cuh"
#include "runtime/team.cuh"

INLINE void include(Range& range, i64 key) {
  if (key == MISSING_KEY) return;
  range.low = greater(range.low, ~word_of(key)), range.high = greater(range.high, word_of(key));
  if (key == INFINITE_KEY || key == MINUS_INFINITE_KEY) return;
  range.finite_low = greater(range.finite_low, ~word_of(key)), range.finite_high = greater(range.finite_high, word_of(key));
}

INLINE Range team_range(const Range& own) {
  auto greatest = [](u64 word) { return word_of(team_max(key_of_word(word))); };
  return Range{greatest(own.low), greatest(own.high), greatest(own.finite_low), greatest(own.finite_high)};
}

INLINE i64 random_boundary(const Open& node, int feature, const Range& range) {
  if (range.finite_high == 0) return key_of_word(~range.low);
  double fraction = draw_fraction(node.seed, THRESHOLDS, feature);
  double threshold = value_of(key_of_word(~range.finite_low)) * (1.0 - fraction) +
                     value_of(key_of_word(range.finite_high)) * fraction;
  double least = value_of(key_of_word(~range.low)), greatest = value_of(key_of_word(range.high));
  return key_of(least <= threshold && threshold < greatest ? threshold : least);
}
