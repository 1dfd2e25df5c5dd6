// Deciding which leaves a wave splits, and which splits the tree keeps. growth.py has the outline.
#include "boosting/rule.cuh"
#include "runtime/team.cuh"

// Whether best-first growth comes to the split of node `a` before that of `b`. Below the node where
// their paths part, it goes first along the one whose weakest split is stronger.
INLINE bool comes_before(const Growing& g, i64 a, i64 b) {
  if (g.places[a].priority != g.places[b].priority) return g.places[a].priority > g.places[b].priority;
  auto is_sooner = [&](i64 one, i64 other) {
    return splits_sooner(g.cuts[one].gain, g.nodes[one].seed, g.cuts[other].gain, g.nodes[other].seed);
  };
  i64 weakest_a = NO_CHILD, weakest_b = NO_CHILD;
  while (a != b) {
    if (g.nodes[a].depth >= g.nodes[b].depth) {
      if (weakest_a == NO_CHILD || is_sooner(weakest_a, a)) weakest_a = a;
      a = g.nodes[a].parent;
    } else {
      if (weakest_b == NO_CHILD || is_sooner(weakest_b, b)) weakest_b = b;
      b = g.nodes[b].parent;
    }
  }
  return weakest_b != NO_CHILD && (weakest_a == NO_CHILD || is_sooner(weakest_a, weakest_b));
}

// How many of the known splits come before each node's. A block is a warp, and strides over them.
KERNEL rank_splits(Growing g) {
  i64 n_nodes = g.wave->n_nodes;
  for (i64 index = blockIdx.x; index < n_nodes; index += gridDim.x) {
    if (g.cuts[index].gain <= 0) continue;
    i64 n_before = 0;
    for (i64 other = threadIdx.x; other < n_nodes; other += blockDim.x)
      n_before += g.cuts[other].gain > 0 && comes_before(g, other, index);
    n_before = team_sum(n_before);
    if (threadIdx.x == 0) g.places[index].rank = n_before;
  }
}

INLINE bool is_kept(const Growing& g, i64 index) {
  return g.cuts[index].gain > 0 && g.places[index].rank < g.plan.max_leaves - 1;
}

INLINE void open_node(const Growing& g, i64 index, const Grown& node, i64 start) {
  g.nodes[index] = node, g.places[index] = Place{start, 0, 0, 0.0}, g.cuts[index].gain = 0.0;
}

INLINE Job open_children(const Growing& g, const Scales& units, i64 index, i64 first, i64 slot) {
  Grown& parent = g.nodes[index];
  const BestCut& cut = g.cuts[index];
  Grown left = parent;
  left.parent = index, left.depth += 1;
  Grown right = left;
  left.gradient = cut.left_gradient, left.mass = cut.left_mass, left.seed = draw(parent.seed, CHILDREN, 0);
  right.gradient -= left.gradient, right.mass -= left.mass, right.seed = draw(parent.seed, CHILDREN, 1);
  double middle = (step_of(units, left) + step_of(units, right)) / 2;
  int trend = g.codes.features[cut.feature].trend;
  if (trend > 0) left.highest = right.lowest = middle;
  if (trend < 0) left.lowest = right.highest = middle;
  i64 n_left = units.rows_in(left.mass), n_right = units.rows_in(right.mass), is_right = n_right < n_left;
  if (is_right) right.slot = slot;
  else left.slot = slot;
  parent.first_child = first;
  open_node(g, first, left, g.places[index].start);
  open_node(g, first + 1, right, g.places[index].start + n_left);
  bool goes_on = may_split(g.plan, units, is_right ? left : right);
  return {first + is_right, first + 1 - is_right, goes_on ? lesser(n_left, n_right) : 0, goes_on ? n_left + n_right : 0};
}

// Cuts the jobs' rows into chunks to divide and pieces to sum, so that about `n_blocks` have a piece each.
INLINE void plan_jobs(const Growing& g, i64 n_jobs, i64 n_blocks, i64 least_piece) {
  __syncthreads();  // the jobs are written
  i64 n_summed = 0;
  for (i64 job = threadIdx.x; job < n_jobs; job += blockDim.x) n_summed += g.jobs[job].n_summed;
  i64 piece = greater(team_sum(n_summed) / n_blocks + 1, least_piece);
  for (i64 job = threadIdx.x; job < n_jobs; job += blockDim.x) {
    g.job_ends[job] = (g.jobs[job].n_divided + DIVIDED_CHUNK - 1) / DIVIDED_CHUNK;
    g.job_ends[g.most_jobs + job] = (g.jobs[job].n_summed + piece - 1) / piece;
  }
  accumulate_columns(g.job_ends, 2, g.most_jobs, (int)n_jobs);
  if (threadIdx.x == 0) g.wave->n_jobs = n_jobs;
}

// One block. `list_bag` has counted the root's rows.
KERNEL open_root(Growing g, i64 round_seed, i64 score, i64 n_blocks, i64 least_piece) {
  if (threadIdx.x == 0) {
    Grown root{};
    root.parent = root.first_child = NO_CHILD, root.seed = draw(round_seed, SCORES, score);
    root.lowest = -infinity(), root.highest = infinity();
    open_node(g, 0, root, 0);
    g.jobs[0] = Job{0, NO_CHILD, g.wave->n_bagged, 0};
    *g.wave = Wave{1, 0, 0, 0};
  }
  plan_jobs(g, 1, n_blocks, least_piece);
}

// One block. Past `most_tried` splits, only the next one of best-first growth is made, which is certain to stay.
KERNEL open_wave(Growing g, i64 most_tried, i64 n_blocks, i64 least_piece) {
  Scales units = choose_units(g.plan, g.totals);
  i64 n_nodes = g.wave->n_nodes, n_wanted = 0, first_rank = HIGHEST;
  auto is_wanted = [&](i64 index) { return g.nodes[index].first_child == NO_CHILD && is_kept(g, index); };
  for (i64 index = threadIdx.x; index < n_nodes; index += blockDim.x)
    if (is_wanted(index)) n_wanted += 1, first_rank = lesser(first_rank, g.places[index].rank);
  first_rank = team_min(first_rank);
  bool takes_all = n_nodes / 2 + team_sum(n_wanted) <= most_tried;
  auto is_taken = [&](i64 index) { return is_wanted(index) && (takes_all || g.places[index].rank == first_rank); };
  __syncthreads();  // all have read the wave
  i64 n_jobs = team_enumerate((int)n_nodes, is_taken, [&](i64 index, i64 n) {
    if (is_taken(index)) g.jobs[n - 1] = open_children(g, units, index, n_nodes + 2 * (n - 1), n_nodes / 2 + n);
  });
  if (threadIdx.x == 0) g.wave->n_nodes += 2 * n_jobs, g.wave->n_waves += n_jobs > 0;
  plan_jobs(g, n_jobs, n_blocks, least_piece);
}

// Takes back the splits that best-first growth would not have come to, and sets the values.
KERNEL close_tree(Growing g) {
  i64 index = thread_in_grid();
  if (index >= g.wave->n_nodes) return;
  Scales units = choose_units(g.plan, g.totals);
  Grown& node = g.nodes[index];
  if (!is_kept(g, index)) node.first_child = NO_CHILD;
  node.value = step_of(units, node) * units.per_step * g.plan.learning_rate;
}
