// Coding every cell once. Any edges that ascend are correct, so nothing here can change a tree.
#include "runtime/sorting.cuh"
#include "storage/cells.cuh"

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

// One feature's edges in shared memory, as the high halves of their keys. They lie breadth first from
// position 1 on, so that the first steps of a warp's searches fall in different banks.
struct EdgeTree {
  int* highs;
  u32* seen;
  const i64* edges;
  int bits;

  INLINE EdgeTree(const Codes& codes, i64 feature) : bits((int)codes.bits) {
    highs = (int*)shared_words() + feature % QUAD * ((1 << bits) + seen_words(codes));
    seen = (u32*)highs + (1 << bits), edges = codes.edges + (feature << bits);
  }

  INLINE void load(const Codes& codes) const {
    for (int bin = threadIdx.x; bin < 1 << bits; bin += blockDim.x) {
      int leaf = (1 << bits) + bin;
      highs[leaf >> __ffs(~leaf)] = (int)(edges[bin] >> 32);  // where a search for it last turns left
    }
    for (int word = threadIdx.x; word < seen_words(codes); word += blockDim.x) seen[word] = 0;
  }

  // Also notes what it has seen.
  INLINE int code_of(i64 key) const {
    int high = (int)(key >> 32), leaf = 1;
    for (int step = 0; step < bits; ++step) leaf = 2 * leaf + (highs[leaf] < high);
    int code = leaf - (1 << bits);
    u32 flag = HAS_OTHER;
    if (highs[leaf >> __ffs(~leaf)] == high) {  // the low halves decide
      if (edges[code] < key) code += count_below([&](int i) { return edges[code + i]; }, (1 << bits) - 1 - code, key);
      if (edges[code] == key) flag = HAS_EDGE;
    }
    atomicOr(seen + code / SEEN_PER_WORD, flag << code % SEEN_PER_WORD * 2);
    return code;
  }
};

// Whether one load can take a row's cells of these columns.
INLINE bool are_one_vector(const Column* columns, int n) {
  bool are = n == QUAD && (columns->address | columns->stride) % sizeof(uint4) == 0;
  for (int j = 0; j < n; ++j)
    are &= columns[j].type == FLOAT32 && columns[j].stride == columns->stride && columns[j].address == columns->address + 4 * j;
  return are;
}

// A block takes a QUAD of features of `block_rows` rows. Those that run together take the same rows,
// so that the cache joins their reads and writes. `seen` starts as zeros.
WIDE_KERNEL code_cells(const Column* columns, i64 n_features, Codes codes, i64 block_rows, u32* seen) {
  i64 n_quads = codes.row_size / QUAD, first = blockIdx.x % n_quads * QUAD, start = blockIdx.x / n_quads * block_rows;
  i64 end = lesser(start + block_rows, codes.n_rows);
  int n = (int)lesser(n_features - first, (i64)QUAD);
  const Column* own = columns + first;
  u32 numeric = 0;  // a bit for each
  for (int j = 0; j < n; ++j)
    if (!own[j].n_levels) numeric |= 1 << j, EdgeTree(codes, first + j).load(codes);
  Column leading = *own;
  bool is_vector = are_one_vector(own, n);
  __syncthreads();
  for (i64 row = start + threadIdx.x; row < end; row += blockDim.x) {
    uint4 vector = is_vector ? __ldg((const uint4*)(leading.address + row * leading.stride)) : uint4{};
    u32 cells[QUAD] = {vector.x, vector.y, vector.z, vector.w};
    u64 quad = 0;
    UNROLLED for (int j = 0; j < QUAD; ++j) {
      if (j >= n) continue;
      i64 key = is_vector ? key_of_float32(cells[j]) : key_at(own[j], row);
      int code = key == MISSING_KEY ? MISSING_CODE : numeric >> j & 1 ? EdgeTree(codes, first + j).code_of(key) : level_of(key);
      quad |= (u64)code << 16 * j;
    }
    *(u64*)(codes.of_cells + row * codes.row_size + first) = quad;
  }
  __syncthreads();
  for (int j = 0, n_words = seen_words(codes); j < n; ++j)
    for (int word = threadIdx.x; word < (numeric >> j & 1) * n_words; word += blockDim.x)
      atomicOr(seen + (first + j) * n_words + word, EdgeTree(codes, first + j).seen[word]);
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
