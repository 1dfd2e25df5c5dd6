// Comparing the cuts of different features.
#include "runtime/basics.cuh"

INLINE i64 precedence(i64 grade, i64 feature) {
  return grade < 0 ? NO_PRECEDENCE : grade << FEATURE_BITS | (MAX_FEATURES - feature);
}

INLINE int feature_of(i64 precedence) { return MAX_FEATURES - (int)(precedence & MAX_FEATURES); }

INLINE i64 grade_to_match(i64 floor, i64 feature) {
  return greater((floor + feature) >> FEATURE_BITS, 0ll);
}

// What a pair's cut must have to matter. No other block may be raising the floors.
INLINE i64 least_grade_of(const Search& search, i64 index, int feature) {
  return search.floors ? grade_to_match(search.floors[index], feature) : 0;
}

INLINE int best_by_gain(const Cut* cuts, int n, i64 ceiling = HIGHEST) {
  int best = NONE_CHOSEN;
  i64 floor = NO_PRECEDENCE;
  for (int j = 0; j < n; ++j) {
    i64 own = precedence(cuts[j].grade, cuts[j].feature);
    if (own > floor && own < ceiling) best = j, floor = own;
  }
  return best;
}
