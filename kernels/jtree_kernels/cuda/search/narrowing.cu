// Before long segments are sorted: the sieve of bounds.cu once more, with finer bins of their own.
#include "rows/histogram.cuh"
#include "rows/segments.cuh"
#include "runtime/buckets.cuh"
#include "search/bounds.cuh"
#include "search/precedence.cuh"

// What is left of a segment. The block's shared memory holds `before`, then the cells of its buckets.
struct Remainder {
  i64* keys;
  int* ids;
  i64* before;
  int n;
  i64 least_grade;  // that its cuts need
};

INLINE void count_buckets(const Problem& p, const Units& units, i64 start, const Remainder& rest, const Buckets& buckets,
                          const Histogram& histogram) {
  for (int i = threadIdx.x, stride = histogram.stride(); i < (p.width + 1) * stride; i += blockDim.x)
    histogram.cells[i] = i % stride == 0 && i / stride < p.width ? rest.before[i / stride] : 0;
  __syncthreads();
  for (int i = threadIdx.x; i < rest.n; i += blockDim.x) {
    int bucket = buckets.of(rest.keys[i]);
    auto add = [&](i64 k, i64 amount) { add_in_halves(&histogram.through(k, bucket), amount); };
    i64 at = start + rest.ids[i], weight = weight_of(p, units, at);
    add(ROWS, Criterion::rows_of(p, units, at)), add(WEIGHT, weight), add(p.width, 1);
    Criterion::add_to_cell(p, units, at, weight, add);
  }
  accumulate_columns(histogram.cells, p.width + 1, histogram.stride(), histogram.n_bins + 1);
}

// The first and the last bucket that the best cut can lie in or between; `first > last` if it lies in
// none. The best of their edges raises the `least_grade`.
INLINE void find_survivors(const Problem& p, Judge judge, const Histogram& histogram, int n_edges, i64& least_grade, int& first, int& last) {
  judge.least_grade = least_grade;
  auto count = [&](int bucket) { return histogram.within(p.width, bucket); };
  Edges edges = {p, judge, histogram, n_edges};
  Winner edge = edges.winner(edges.own_top());
  first = histogram.n_bins, last = -1;
  if (edge.grade >= judge.least_grade) {  // it needs the keys on both sides
    least_grade = judge.least_grade = edge.grade, first = edge.position;
    for (last = first + 1; count(last) == 0;) ++last;
  }
  for (int bucket = threadIdx.x; bucket < histogram.n_bins; bucket += blockDim.x)
    if (count(bucket) > 1 && reach_of(p, judge, histogram, bucket) != NO_CUT)
      first = lesser(first, bucket), last = greater(last, bucket);
  first = (int)team_min(first), last = (int)team_max(last);
}

// Moves the keys that `is_kept` to the front. No thread writes until all have read.
template <class IsKept> INLINE void keep(Remainder& rest, IsKept is_kept) {
  int n_kept = 0;
  for (int first = 0; first < rest.n; first += blockDim.x) {
    int i = first + threadIdx.x, id = i < rest.n ? rest.ids[i] : 0;
    i64 key = i < rest.n ? rest.keys[i] : 0;
    bool kept = i < rest.n && is_kept(key);
    int to = team_sum_before(kept, n_kept);
    if (kept) rest.keys[to] = key, rest.ids[to] = id;
  }
  rest.n = n_kept;
}

// The judge is opened late, which leaves its registers to the passes over keys.
template <class OpenJudge>
INLINE void narrow(const Problem& p, const Open& node, OpenJudge open_judge, const Units& units, int most_bits, Remainder& rest) {
  constexpr int PER_BUCKET_BITS = 5, FEWEST_BITS = 4;  // a bucket's bound costs as much as a few cuts
  i64 low = HIGHEST, high = LOWEST;
  for (int i = threadIdx.x; i < rest.n; i += blockDim.x) low = lesser(low, rest.keys[i]), high = greater(high, rest.keys[i]);
  int bits = lesser(greater(bit_length(rest.n) - PER_BUCKET_BITS, FEWEST_BITS), most_bits), first, last;
  low = team_min(low), high = team_max(high);
  if (low == high) {
    rest.n = 0;
    return;
  }
  Buckets buckets(low, high, bits);
  Histogram histogram = {rest.before + p.width, 0, 1 << bits, bits, true};
  count_buckets(p, units, node.start, rest, buckets, histogram);
  find_survivors(p, open_judge(), histogram, buckets.of(high), rest.least_grade, first, last);
  if (first > last) {
    rest.n = 0;
    return;
  }
  ROLLED for (int k = threadIdx.x; k < p.width; k += blockDim.x) rest.before[k] = histogram.before(k, first);
  keep(rest, [&](i64 key) { return first <= buckets.of(key) && buckets.of(key) <= last; });
}

// A block narrows a segment for as long as it has more than `longest` keys, and that halves it.
HEAVY_KERNEL narrow_segments(Problem p, Nodes nodes, Units units, Search search, Histograms histograms, Segments segments,
                             i64 longest, i64 most_bits) {
  Segment segment = segments.all[blockIdx.x];
  if (!is_in_round(segments, segment)) return;
  i64 index = segment.pair / search.n_slots, at = segment.start - segments.round_start;
  int feature = search.cuts[segment.pair].feature;
  Histogram histogram = histogram_of(p, histograms, index, segment.pair % search.n_slots, feature);
  auto open_judge = [&] { return open_feature(p, nodes, index, feature, histogram.missing(), histogram.stride()); };
  i64 least_grade = greater(search.cuts[segment.pair].grade, least_grade_of(search, index, feature));
  Remainder rest = {segments.keys + at, segments.ids + at, shared_words(), segment.n_gathered, least_grade};
  ROLLED for (int k = threadIdx.x; k < p.width; k += blockDim.x) rest.before[k] = histogram.before(k, segment.bin);
  for (i64 most = HIGHEST;;) {
    __syncthreads();  // the remainder is complete
    if (rest.n <= longest || rest.n > most) break;
    most = rest.n / 2;
    narrow(p, nodes.open[index], open_judge, units, (int)most_bits, rest);
  }
  ROLLED for (int k = threadIdx.x; k < p.width; k += blockDim.x) segments.befores[blockIdx.x * p.width + k] = rest.before[k];
  if (threadIdx.x == 0) segments.all[blockIdx.x].n_gathered = rest.n;
}
