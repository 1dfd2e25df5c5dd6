// Coding every cell once. Any edges that ascend are correct, so nothing here can change a tree.
#include "runtime/sorting.cuh"
#include "runtime/team.cuh"
#include "storage/cells.cuh"

// `found` starts as 0. The grid strides over the rows.
KERNEL find_missing(const Column* columns, i64 n_features, i64 n_rows, int* found) {
  bool any = false;
  for (i64 row = thread_in_grid(); row < n_rows && !any; row += (i64)gridDim.x * blockDim.x)
    for (i64 feature = 0; feature < n_features; ++feature) any |= key_at(columns[feature], row) == MISSING_KEY;
  if (team_max(any) && threadIdx.x == 0) atomicOr(found, 1);
}

// `values` is (listed rows, features).
KERNEL read_rows(const Column* columns, i64 n_features, const int* rows, i64 n_listed, double* values) {
  i64 i = thread_in_grid();
  if (i < n_listed * n_features) values[i] = value_of(key_at(columns[i % n_features], rows[i / n_features]));
}

// A block sorts a feature's sample and takes its quantiles. A value that several of them share
// gets the bin in the middle of those to itself, so that it is alone in coarser histograms too.
WIDE_KERNEL choose_edges(const Column* columns, i64 n_features, Codes codes, i64 n_sampled, i64* samples, i64 tile) {
  i64* keys = samples + blockIdx.x * run_words(n_sampled);
  int *ids = (int*)(keys + n_sampled), n_bins = 1 << codes.bits;
  for (i64 feature = blockIdx.x; feature < n_features; feature += gridDim.x) {
    Column column = columns[feature];
    if (column.n_levels) continue;
    __syncthreads();  // the previous sample has been read
    for (i64 i = threadIdx.x; i < n_sampled; i += blockDim.x) {
      // Evenly spread, with a jitter so that periodic rows do not fool the sample.
      i64 first = i * codes.n_rows / n_sampled, span = (i + 1) * codes.n_rows / n_sampled - first;
      keys[i] = key_at(column, first + (span * ((u32)i * 0x9E3779B9u) >> 32)), ids[i] = (int)i;
    }
    team_sort_in_tiles(keys, ids, (u32)n_sampled, shared_words(), (u32)tile);
    i64 n_known = count_below([&](int i) { return keys[i]; }, (int)n_sampled, MISSING_KEY);
    auto quantile = [&](int bin) { return keys[(bin + 1) * n_known >> codes.bits]; };
    for (int bin = threadIdx.x; bin < n_bins; bin += blockDim.x) {
      i64 edge = INFINITE_KEY;
      if (n_known && bin < n_bins - 1) {
        edge = quantile(bin);
        edge -= bin < (count_below(quantile, n_bins - 1, edge) + count_below(quantile, n_bins - 1, edge + 1)) / 2;
      }
      codes.edges[(feature << codes.bits) + bin] = edge;
    }
  }
}

// Two bits per bin say whether any row has the bin's edge as its value,
// and whether any has another.
constexpr u32 HAS_EDGE = 1, HAS_OTHER = 2;

INLINE int seen_words(const Codes& codes) { return ((1 << codes.bits) + SEEN_PER_WORD - 1) / SEEN_PER_WORD; }

// A block takes one feature of `block_rows` rows. Those that run together read the same rows, so a
// table stored by rows comes from the cache. `seen` starts as zeros.
WIDE_KERNEL code_cells(const Column* columns, i64 n_features, Codes codes, i64 block_rows, u32* seen) {
  i64 feature = blockIdx.x % n_features, start = blockIdx.x / n_features * block_rows;
  i64 end = lesser(start + block_rows, codes.n_rows);
  Column column = columns[feature];
  u16* own_codes = codes.of_cells + feature * codes.n_rows;
  if (column.n_levels) {
    for (i64 row = start + threadIdx.x; row < end; row += blockDim.x) {
      i64 key = key_at(column, row);
      own_codes[row] = key == MISSING_KEY ? MISSING_CODE : level_of(key);
    }
    return;
  }
  int n_bins = 1 << codes.bits, n_words = seen_words(codes);
  i64* edges = shared_words();
  u32* own_seen = (u32*)(edges + n_bins);
  for (int bin = threadIdx.x; bin < n_bins; bin += blockDim.x) edges[bin] = codes.edges[(feature << codes.bits) + bin];
  for (int word = threadIdx.x; word < n_words; word += blockDim.x) own_seen[word] = 0;
  __syncthreads();
  for (i64 row = start + threadIdx.x; row < end; row += blockDim.x) {
    i64 key = key_at(column, row);
    int code = MISSING_CODE;
    if (key != MISSING_KEY) {
      code = 0;
      for (int step = n_bins / 2; step; step >>= 1) code += edges[code + step - 1] < key ? step : 0;
      atomicOr(own_seen + code / SEEN_PER_WORD, (edges[code] == key ? HAS_EDGE : HAS_OTHER) << code % SEEN_PER_WORD * 2);
    }
    own_codes[row] = (u16)code;
  }
  __syncthreads();
  for (int word = threadIdx.x; word < n_words; word += blockDim.x) atomicOr(seen + feature * n_words + word, own_seen[word]);
}

// A thread per bin of every resolution.
KERNEL mark_mixed_bins(i64 n_features, Codes codes, const u32* seen) {
  i64 feature = thread_in_grid() >> (codes.bits + 1), at = thread_in_grid() & ((2 << codes.bits) - 1);
  if (feature >= n_features || at == 0) return;
  int bits = 63 - __clzll(at), shift = (int)codes.bits - bits, n_values = 0;  // at least
  const u32* own_seen = seen + feature * seen_words(codes);
  int first = (int)(at - (1 << bits)) << shift;
  for (int code = first; code < first + (1 << shift) && n_values < 2; ++code)
    n_values += own_seen[code / SEEN_PER_WORD] >> code % SEEN_PER_WORD * 2 & (HAS_EDGE | HAS_OTHER);
  codes.is_mixed[thread_in_grid()] = n_values > 1;
}
