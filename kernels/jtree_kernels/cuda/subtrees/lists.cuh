// A node's lists: for each feature, its entries in order of value, the missing last. A block sorts a
// subtree's root once, and divides the lists at every split.
#include "rows/entries.cuh"
#include "runtime/buckets.cuh"
#include "runtime/sorting.cuh"
#include "runtime/team.cuh"
#include "storage/cells.cuh"

// An item of a list is  rank | id | class.  Equal values have equal ranks, and an id is an entry's
// position in its node.
constexpr int RANK_SHIFT = CLASS_BITS + ID_BITS;
constexpr u32 MISSING_RANK = 0xFFFFFFFFu >> RANK_SHIFT, ID_FIELD = ((1u << ID_BITS) - 1) << CLASS_BITS;
static_assert(MISSING_RANK == (1u << ID_BITS) - 1, "ranks and ids have the same range");

INLINE u32 rank_of(u32 item) { return item >> RANK_SHIFT; }
INLINE int id_of(u32 item) { return (item & ID_FIELD) >> CLASS_BITS; }
INLINE int class_of(u32 item) { return item & ((1u << CLASS_BITS) - 1); }
INLINE bool values_differ(u32 item, u32 other) { return rank_of(item ^ other) != 0; }

template <class T> INLINE T* shelf(i64 words) { return (T*)(shared_words() + words); }

struct List {
  u32* items;
  int n;

  INLINE int count_ranks_below(u32 rank) const { return count_below([&](int i) { return (i64)rank_of(items[i]); }, n, rank); }
  INLINE int count_known() const { return rank_of(items[n - 1]) == MISSING_RANK ? count_ranks_below(MISSING_RANK) : n; }
  INLINE bool is_constant() const { return !values_differ(items[0], items[n - 1]); }
};

// Sorting by counting: entries go to about as many buckets by their keys, and are then compared
// within their bucket alone. Every thread of the block must make each call.
struct BucketSort {
  static constexpr int MOST_COMPARED = 64;  // in a bucket of several values; beyond that, a merge is faster

  i64* keys;  // by id
  u16* ids;
  int* ends;
  u32* is_mixed;  // a bit per bucket
  int n, bits;

  INLINE BucketSort(const Shelves& shelves, int n)
      : keys(shelf<i64>(shelves.keys)), ids(shelf<u16>(shelves.ids)), ends(shelf<int>(shelves.bucket_ends)),
        is_mixed(shelf<u32>(shelves.mixed_buckets)), n(n), bits(bit_length(n - 1)) {}

  // One more than those of values: the missing values' comes last.
  INLINE int n_buckets() const { return (1 << bits) + 1; }
  INLINE int bucket_of(const Buckets& buckets, int id) const { return keys[id] == MISSING_KEY ? 1 << bits : buckets.of(keys[id]); }
  INLINE int start_of(int bucket) const { return bucket ? ends[bucket - 1] : 0; }

  INLINE Buckets read(const Column& column, const int* rows) const {
    i64 low = INFINITE_KEY, high = MINUS_INFINITE_KEY;
    __syncthreads();  // the previous list is complete
    for (int id = threadIdx.x; id < n; id += blockDim.x) {
      i64 key = keys[id] = key_at(column, rows[id]);
      if (key != MISSING_KEY) low = lesser(low, key), high = greater(high, key);
    }
    for (int bucket = threadIdx.x; bucket < n_buckets(); bucket += blockDim.x) {
      ends[bucket] = 0;
      if (bucket % 32 == 0) is_mixed[bucket / 32] = 0;
    }
    return Buckets(team_min(low), team_max(high), bits);
  }

  INLINE void distribute(const Buckets& buckets) const {
    __syncthreads();
    for (int id = threadIdx.x; id < n; id += blockDim.x) atomicAdd(ends + bucket_of(buckets, id), 1);
    __syncthreads();
    int stretch = n_buckets() / blockDim.x + 1, first = threadIdx.x * stretch, last = lesser(first + stretch, n_buckets());
    int own = 0, total = 0;
    for (int bucket = first; bucket < last; ++bucket) own += ends[bucket];
    for (int bucket = first, before = team_sum_before(own, total); bucket < last; ++bucket)
      own = ends[bucket], ends[bucket] = before, before += own;
    __syncthreads();
    for (int id = threadIdx.x; id < n; id += blockDim.x) ids[atomicAdd(ends + bucket_of(buckets, id), 1)] = (u16)id;
    __syncthreads();
  }

  // Returns the size of the largest bucket that has several values.
  INLINE int mark_mixed(const Buckets& buckets) const {
    int largest = 0;
    for (int id = threadIdx.x; id < n; id += blockDim.x) {
      int bucket = bucket_of(buckets, id), start = start_of(bucket);
      if (keys[id] == keys[ids[start]]) continue;
      atomicOr(is_mixed + bucket / 32, 1u << bucket % 32);
      largest = greater(largest, ends[bucket] - start);
    }
    __syncthreads();
    return (int)team_max(largest);
  }

  // Calls `write(position, rank, id)` for each entry.
  template <class Write> INLINE void sort(const Column& column, const int* rows, Write write) const {
    Buckets buckets = read(column, rows);
    distribute(buckets);
    if (mark_mixed(buckets) > MOST_COMPARED) return merge(write);
    for (int i = threadIdx.x; i < n; i += blockDim.x) {
      int id = ids[i], bucket = bucket_of(buckets, id), start = start_of(bucket), rank = start, position = i;
      i64 key = keys[id];
      if (is_mixed[bucket / 32] >> bucket % 32 & 1) {
        position = start;
        for (int j = start, end = ends[bucket]; j < end; ++j) {
          i64 other = keys[ids[j]];
          rank += other < key, position += other < key || (other == key && j < i);
        }
      }
      write(position, key == MISSING_KEY ? MISSING_RANK : rank, id);
    }
  }

  template <class Write> INLINE void merge(Write write) const {
    for (int id = threadIdx.x; id < n; id += blockDim.x) ids[id] = (u16)id;
    team_sort(keys, ids, n);
    for (int i = threadIdx.x; i < n; i += blockDim.x)
      write(i, keys[i] == MISSING_KEY ? MISSING_RANK : count_below([&](int j) { return keys[j]; }, i, keys[i]), ids[i]);
  }
};

// Copies a list to its children's, which keep its order. `new_ids` count from the left child's start.
// The team is a thread or a warp.
template <class Team> INLINE void divide_list(const List& list, const u16* new_ids, int n_left, u32* children) {
  int lane = Team::rank(), n_right = 0;
  u32 ahead = list.items[lesser(lane, list.n - 1)];
  for (int first = 0; first < list.n; first += Team::size()) {
    int i = first + lane;
    u32 item = ahead;
    ahead = list.items[lesser(i + Team::size(), list.n - 1)];
    int id = new_ids[id_of(item)], right_before = n_right;
    bool goes_right = id >= n_left;
    if (!is_thread<Team>) {
      u32 ballot = __ballot_sync(ALL_LANES, goes_right);
      right_before += votes_before(ballot), n_right += __popc(ballot);
    } else {
      n_right += goes_right;
    }
    item = (item & ~ID_FIELD) | (goes_right ? id - n_left : id) << CLASS_BITS;
    if (i < list.n) children[goes_right ? n_left + right_before : i - right_before] = item;
  }
}
