// What a block has at hand while it grows a subtree, a node at a time.
#include "criterion.cuh"
#include "subtrees/lists.cuh"

// Nodes of up to so many entries are too small for a warp: a thread takes a whole list.
constexpr int TINY_LIST = 8;

// The node that is being worked on, and how far its subtree has come. It lies in shared memory, which
// leaves the registers to the loops over lists.
struct Bench {
  i64 first_place;  // of the subtree
  int root_start, root_depth, n_nodes, n_waiting;
  Open node;  // its `id` is its number in the subtree
  Cut cut;  // its best
  Gauge gauge;
  double middle;
  const Listed* listed;  // the levels of the cut, if it has any
  int n_listed;
  int position;  // of the last item left of the cut
  int n_present;  // classes
};
static_assert(sizeof(Bench) <= BENCH_WORDS * sizeof(i64), "the Bench outgrows its shelf");

struct Workshop {
  const Problem& p;
  const Entries& entries;
  const Units& units;
  const Store& store;
  const Shelves& shelves;
  const Tree& out;

  INLINE Bench& bench() const { return *shelf<Bench>(shelves.bench); }
  INLINE int size() const { return (int)bench().node.n_entries; }
  INLINE i64* totals() const { return shelf<i64>(shelves.totals); }
  INLINE double* centres() const { return shelf<double>(shelves.centres); }
  INLINE int feature(int slot) const { return shelf<int>(shelves.features)[slot]; }
  INLINE bool has_levels(int feature) const { return p.max_levels && p.columns[feature].n_levels; }

  INLINE i64 place() const { return bench().first_place + bench().node.id; }  // in `out`

  // A batch of that one node.
  INLINE Nodes nodes() const { return Nodes{&bench().node, centres(), shelf<i64>(shelves.extent), totals()}; }

  // As with entries, the parity of a node's depth names the half that holds its lists.
  INLINE u32* items(int feature, i64 depth, int offset) const {
    u32* own = store.lists + blockIdx.x * 2 * p.n_features * store.capacity;
    return own + ((2 * feature + ((int)depth & 1)) * (int)store.capacity + offset);
  }

  INLINE int offset() const { return (int)bench().node.start - bench().root_start; }
  INLINE List list(int feature) const { return List{items(feature, bench().node.depth, offset()), size()}; }

  INLINE i64 key(int feature, int id) const {
    return key_at(p.columns[feature], rows_in_half(entries, bench().node)[bench().node.start + id]);
  }

  // Each team, a thread or a warp, calls `visit(i)` for its share of those below `n`.
  template <class Team, class Visit> INLINE void share_out(int n, Visit visit) const {
    ROLLED for (u32 i = threadIdx.x / (u32)Team::size(); i < n; i += blockDim.x / (u32)Team::size()) visit((int)i);
  }
};
