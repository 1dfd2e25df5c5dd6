// The entries of the roots of one tree or many, from their common sample.
#include "rows/children.cuh"
#include "runtime/team.cuh"

INLINE void open_entry(const Problem& p, const Sample& sample, i64 i, double weight, const Entries& entries, i64 to) {
  entries.rows[to] = sample.rows ? sample.rows[i] : (int)i;
  copy_targets(p, sample.targets, i, entries.targets, to);
  if (p.weighted) entries.weights[to] = weight;
  if (p.shares) entries.shares[to] = 1.0;
}

// Each root gets the whole sample. A thread per entry.
KERNEL open_entries(Problem p, Sample sample, Entries entries) {
  i64 to = thread_in_grid(), i = (u32)to % (u32)sample.n_rows;
  if (to < entries.half_size) open_entry(p, sample, i, sample.weights ? sample.weights[i] : 1.0, entries, to);
}

// The row under a point of the line of rule/chances.py. Floats that are not negative have the order of their bits.
INLINE i64 row_by_chance(const double* ends, i64 n_rows, double fraction) {
  auto end_at = [&](int row) { return __double_as_longlong(ends[row]); };
  return count_below(end_at, (int)n_rows - 1, __double_as_longlong(fraction * ends[n_rows - 1]) + 1);
}

// The draws of rule/resampling.py or, with `ends`, of rule/chances.py, into zeroed `counts` of
// (trees, rows) and `bags`. A block takes `piece_size` draws of one tree.
KERNEL count_draws(const i64* seeds, i64 n_draws, i64 n_rows, const double* ends, i64 piece_size, int* counts, Bag* bags) {
  i64 n_pieces = (n_draws + piece_size - 1) / piece_size;
  i64 tree = blockIdx.x / n_pieces, start = blockIdx.x % n_pieces * piece_size;
  int n_new = 0, most = 0;
  for (i64 index = start + threadIdx.x; index < lesser(start + piece_size, n_draws); index += blockDim.x) {
    double fraction = draw_fraction(~seeds[tree], 0, index);
    i64 row = ends ? row_by_chance(ends, n_rows, fraction) : (i64)(fraction * (double)n_rows);
    int before = atomicAdd(counts + tree * n_rows + row, 1);
    n_new += before == 0, most = greater(most, before + 1);
  }
  add_team_sum(&bags[tree].n_entries, n_new);
  i64 most_drawn = team_max(most);
  if (threadIdx.x == 0) atomicMax(&bags[tree].most_drawn, most_drawn);
}

// Each root gets the rows that it drew, weighted by their counts, from its cursor on. A block takes
// `piece_size` rows of one tree.
KERNEL open_drawn_entries(Problem p, Sample sample, const int* counts, i64 piece_size, int* cursors, Entries entries) {
  i64 n_pieces = (sample.n_rows + piece_size - 1) / piece_size;
  i64 tree = blockIdx.x / n_pieces, start = blockIdx.x % n_pieces * piece_size;
  const int* own = counts + tree * sample.n_rows + start;
  int n = (int)lesser(piece_size, sample.n_rows - start), n_drawn = 0;
  for (int i = threadIdx.x; i < n; i += blockDim.x) n_drawn += own[i] > 0;
  n_drawn = (int)team_sum(n_drawn);
  i64 first = team_broadcast(threadIdx.x ? 0 : atomicAdd(cursors + tree, n_drawn));
  team_enumerate(n, [&](int i) { return own[i] > 0; }, [&](int i, int through) {
    if (own[i]) open_entry(p, sample, start + i, (double)own[i], entries, first + through - 1);
  });
}
