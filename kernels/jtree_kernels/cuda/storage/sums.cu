// Sums of floats in NumPy's order, which gives the host's bits. CuPy's own round differently.
#include "runtime/team.cuh"

constexpr int LONGEST_RUN = 128, N_STRANDS = 8;  // of NumPy's pairwise sum

INLINE double add_run(const double* terms, int n) {
  double strands[N_STRANDS] = {};
  int i = 0;
  for (; i + N_STRANDS <= n; i += N_STRANDS) {
    UNROLLED for (int strand = 0; strand < N_STRANDS; ++strand) strands[strand] += terms[i + strand];
  }
  double sum = ((strands[0] + strands[1]) + (strands[2] + strands[3])) + ((strands[4] + strands[5]) + (strands[6] + strands[7]));
  for (; i < n; ++i) sum += terms[i];
  return sum;
}

// NumPy halves the terms until only short runs are left. A thread's bits say which half it takes
// each time; a run that is short already goes whole to the left. `sums` has one for each warp.
KERNEL add_in_pairs(const double* terms, i64 n_terms, i64 n_halvings, double* sums) {
  i64 path = thread_in_grid(), n = n_terms;
  for (i64 bit = n_halvings - 1; bit >= 0; --bit) {
    i64 n_left = n > LONGEST_RUN ? n / (2 * N_STRANDS) * N_STRANDS : n;
    if (path >> bit & 1) terms += n_left, n -= n_left;
    else n = n_left;
  }
  double sum = add_run(terms, (int)n);
  for (int distance = 1; distance < WARP; distance *= 2) sum += __shfl_xor_sync(ALL_LANES, sum, distance);
  if (own_lane() == 0) sums[path / WARP] = sum;
}

// As `bincount`, which adds row after row. A block takes a class: all its threads list the class's
// weights in shared memory, `per_thread` rows each at a time, and the first adds them.
KERNEL add_by_class(const int* labels, const double* weights, i64 n_rows, i64 per_thread, double* sums) {
  double *listed = (double*)shared_words(), sum = 0.0;
  auto counts = [&](i64 row) { return labels[row] == (int)blockIdx.x && weights[row] != 0.0; };
  for (i64 first = 0; first < n_rows; first += per_thread * blockDim.x) {
    i64 start = first + per_thread * threadIdx.x, end = lesser(start + per_thread, n_rows);
    int n_own = 0, n_listed = 0;
    for (i64 row = start; row < end; ++row) n_own += counts(row);
    int place = team_sum_before(n_own, n_listed);  // which also waits for the former list's sum
    for (i64 row = start; row < end; ++row)
      if (counts(row)) listed[place++] = weights[row];
    __syncthreads();  // the list is complete
    if (threadIdx.x == 0)
      for (int i = 0; i < n_listed; ++i) sum += listed[i];
  }
  if (threadIdx.x == 0) sums[blockIdx.x] = sum;
}
