// A tree's work on rows. Only the device knows how much a wave has, so the grids stride over it.
// A node's rows lie in no fixed order, in the half that the parity of its depth names.
#include "boosting/rule.cuh"
#include "runtime/team.cuh"

INLINE int* rows_of(const Growing& g, i64 index) {
  return g.halves + (g.nodes[index].depth & 1) * g.n_trained + g.places[index].start;
}

// Lane 0 adds to a counter, and every lane gets what it held.
INLINE i64 claim(i64* counter, i64 amount) {
  return __shfl_sync(ALL_LANES, threadIdx.x % WARP ? 0 : atomic_add(counter, amount), 0);
}

// A thread to a row.
KERNEL list_bag(Growing g, i64 round_seed) {
  i64 row = thread_in_grid();
  if (g.plan.row_share >= 1) {
    if (row < g.n_trained) g.halves[row] = (int)row;
    if (row == 0) g.wave->n_bagged = g.n_trained;
    return;
  }
  bool is_in = row < g.n_trained && is_in_bag(round_seed, row, g.n_trained, g.plan.row_share);
  u32 lanes = __ballot_sync(ALL_LANES, is_in);
  i64 first = claim(&g.wave->n_bagged, __popc(lanes));
  if (is_in) g.halves[first + votes_before(lanes)] = (int)row;
}

// One of the parts that the wave's jobs are cut into.
struct Part {
  Job job;
  i64 number, n_parts;
};

INLINE i64 count_parts(const Growing& g, const i64* ends) { return g.wave->n_jobs ? ends[g.wave->n_jobs - 1] : 0; }

INLINE Part find_part(const Growing& g, const i64* ends, i64 part) {
  int job = count_below([&](int i) { return ends[i]; }, (int)g.wave->n_jobs, part + 1);
  i64 first = job ? ends[job - 1] : 0;
  return {g.jobs[job], part - first, ends[job] - first};
}

INLINE void divide_chunk(const Growing& g, const Part& chunk) {
  constexpr int PER_LANE = DIVIDED_CHUNK / WARP;
  i64 parent = g.nodes[chunk.job.node].parent, left = g.nodes[parent].first_child;
  const BestCut& cut = g.cuts[parent];
  const BoostFeature feature = g.codes.features[cut.feature];
  i64 column = cut.feature * g.codes.n_rows;
  auto code_of = [&](i64 row) { return g.codes.is_wide ? ((const u32*)g.codes.by_column)[column + row] : g.codes.by_column[column + row]; };
  const int* source = rows_of(g, parent) + chunk.number * DIVIDED_CHUNK + threadIdx.x % WARP;
  int n = (int)lesser(chunk.job.n_divided - chunk.number * DIVIDED_CHUNK, (i64)DIVIDED_CHUNK);
  int rows[PER_LANE];
  u32 go_right = 0;  // a bit for each
  auto has_row = [&](int k) { return (int)(k * WARP + threadIdx.x % WARP) < n; };
  UNROLLED for (int k = 0; k < PER_LANE; ++k) rows[k] = has_row(k) ? source[k * WARP] : 0;
  UNROLLED for (int k = 0; k < PER_LANE; ++k) go_right |= (u32)(has_row(k) && side_of(cut, feature, code_of(rows[k]))) << k;
  int n_right = warp_sum(__popc(go_right));
  i64 filled = claim(&g.places[parent].filled, (i64)n_right << 32 | (n - n_right));
  int *on_left = rows_of(g, left) + (int)filled, *on_right = rows_of(g, left + 1) + (filled >> 32);
  UNROLLED for (int k = 0; k < PER_LANE; ++k) {
    bool is_right = go_right >> k & 1;
    u32 ballot = __ballot_sync(ALL_LANES, is_right);
    if (has_row(k)) *(is_right ? on_right + votes_before(ballot) : on_left + votes_before(~ballot)) = rows[k];
    on_right += __popc(ballot), on_left += WARP - __popc(ballot);
  }
}

// A warp to a chunk. It also clears the histograms that `sum_rows` adds to, whose slots are adjacent.
HEAVY_KERNEL divide_rows(Growing g) {
  i64 n_threads = (i64)gridDim.x * blockDim.x, n_jobs = g.wave->n_jobs;
  if (n_jobs == 0) return;
  i64* fresh = g.histograms + 2 * g.nodes[g.jobs[0].node].slot * g.codes.n_cells;
  for (i64 i = thread_in_grid(); i < 2 * n_jobs * g.codes.n_cells; i += n_threads) fresh[i] = 0;
  for (i64 chunk = thread_in_grid() / WARP; chunk < count_parts(g, g.job_ends); chunk += n_threads / WARP)
    divide_chunk(g, find_part(g, g.job_ends, chunk));
}

INLINE Cell step_of_row(const Growing& g, const Scales& units, int row) {
  u64 pair = g.derivatives[row];
  return units.row_sums(__uint_as_float((u32)pair), __uint_as_float((u32)(pair >> 32)));
}

// Calls `visit(row)`, with the rows of a piece divided among the block's threads.
template <class Visit> INLINE void each_row(const Growing& g, const Part& piece, Visit visit) {
  const int* rows = rows_of(g, piece.job.node);
  i64 end = piece.job.n_summed * (piece.number + 1) / piece.n_parts;
  for (i64 i = piece.job.n_summed * piece.number / piece.n_parts + threadIdx.x; i < end; i += blockDim.x) visit(rows[i]);
}

// A block to a piece. One feature's cells may outgrow shared memory, so rows add to the node's own.
WIDE_KERNEL sum_wide_rows(Growing g) {
  const i64* ends = g.job_ends + g.most_jobs;
  Scales units = choose_units(g.plan, g.totals);
  for (i64 task = blockIdx.x; task < count_parts(g, ends); task += gridDim.x) {
    Part piece = find_part(g, ends, task);
    Cell* cells = (Cell*)g.histograms + g.nodes[piece.job.node].slot * g.codes.n_cells;
    each_row(g, piece, [&](int row) {
      Cell step = step_of_row(g, units, row);
      for (i64 feature = 0; feature < g.codes.n_features; ++feature) {
        Cell& cell = cells[g.codes.features[feature].first_cell + g.codes.by_row[row * g.codes.row_words + feature]];
        atomic_add(&cell.gradient, step.gradient), atomic_add(&cell.mass, step.mass);
      }
    });
  }
}

// A block takes a piece of a node's rows through a group of features, whose cells fit its shared
// memory. Groups start at multiples of four. Most gradients fit the low word, so a cell takes
// three atomics.
WIDE_KERNEL sum_rows(Growing g, const i64* group_starts, i64 n_groups) {
  const i64* ends = g.job_ends + g.most_jobs;
  const BoostFeature* features = g.codes.features;
  Scales units = choose_units(g.plan, g.totals);
  for (i64 task = blockIdx.x; task < count_parts(g, ends) * n_groups; task += gridDim.x) {
    Part piece = find_part(g, ends, task / n_groups);
    i64 first = group_starts[task % n_groups], first_cell = features[first].first_cell;
    int n_features = (int)(group_starts[task % n_groups + 1] - first);
    const BoostFeature& last = features[first + n_features - 1];
    int n_cells = (int)(last.first_cell + last.n_bins + 1 - first_cell);
    u32 *low = (u32*)shared_words(), *high = low + 2 * n_cells, *offsets = high + 2 * n_cells;
    for (int i = threadIdx.x; i < 4 * n_cells; i += blockDim.x) low[i] = 0;
    for (int i = threadIdx.x; i < n_features; i += blockDim.x) offsets[i] = (u32)(features[first + i].first_cell - first_cell);
    __syncthreads();  // the cells are clear
    each_row(g, piece, [&](int row) {
      Cell step = step_of_row(g, units, row);
      const u32* words = g.codes.by_row + row * g.codes.row_words + first / 4;
      u32 four = 0;
      for (int feature = 0; feature < n_features; ++feature, four >>= 8) {
        if (feature % 4 == 0) four = __ldg(words + feature / 4);
        u32 cell = offsets[feature] + (four & 255);
        add_with_carry(low + cell, high + cell, step.gradient);
        add_with_carry(low + n_cells + cell, high + n_cells + cell, step.mass);
      }
    });
    __syncthreads();  // the piece is in
    i64* cells = g.histograms + 2 * (g.nodes[piece.job.node].slot * g.codes.n_cells + first_cell);
    for (int i = threadIdx.x; i < 2 * n_cells; i += blockDim.x) {
      int own = i / 2 + i % 2 * n_cells;
      if (low[own] | high[own]) atomic_add(cells + i, (i64)((u64)high[own] << 32 | low[own]));
    }
    __syncthreads();  // the next piece may clear them
  }
}

// Sends every row down the finished tree. Each output may be null: `scores` get the leaves' values,
// and for the rows in the bag, `leaves` their leaf and the `n_nodes` of `leaf_weights` their weight.
KERNEL reach_leaves(Growing g, i64 round_seed, i64 n_nodes, double* scores, int* leaves, const double* weights, i64* leaf_weights) {
  Counters counters{leaf_weights, leaf_weights ? n_nodes : 0};
  counters.open();
  for (i64 row = thread_in_grid(); row < g.codes.n_rows; row += (i64)gridDim.x * blockDim.x) {
    const u32* words = g.codes.by_row + row * g.codes.row_words;
    i64 index = 0;
    while (g.nodes[index].first_child != NO_CHILD) {
      const BestCut& cut = g.cuts[index];
      int code = g.codes.is_wide ? words[cut.feature] : words[cut.feature / 4] >> 8 * (cut.feature % 4) & 255;
      index = g.nodes[index].first_child + side_of(cut, g.codes.features[cut.feature], code);
    }
    if (scores) scores[row] += g.nodes[index].value;
    if (row >= g.n_trained || !(leaves || leaf_weights)) continue;
    bool is_in = is_in_bag(round_seed, row, g.n_trained, g.plan.row_share);
    if (leaves) leaves[row] = is_in ? (int)index : NO_CHILD;
    if (leaf_weights && is_in) counters.add(index, greater(nearest(weights[row] * g.plan.weight_scale), 1ll));
  }
  counters.close();
}
