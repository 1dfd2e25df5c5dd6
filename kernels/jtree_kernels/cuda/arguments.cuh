// The groups of arguments that kernels take by value. runtime/sources.py reads these declarations,
// so keep to one member a line. A pointer that the case at hand does not use is null.
#include "records.cuh"

// What stays the same throughout one search. The search for surrogates has its own.
struct Problem {
  Rule rule;
  const Column* columns;
  const i8* trends;
  i64 n_features;
  i64 n_classes;  // 0 for regression
  i64 n_outputs;
  i64 n_values;      // of a node
  i64 target_bytes;  // 4 or 8
  i64 width;         // of a set of sums
  i64 totals_width;  // of a node's
  i64 extent_width;
  i64 max_levels;
  i64 weighted;
  i64 shares;
};

// Rows in the order of their nodes, in two halves. A node's range lies in the half that the parity
// of its depth names, and its children take the same range of the other.
struct Entries {
  int* rows;
  void* targets;  // per output, of the criterion's type
  double* weights;
  double* shares;
  i64 half_size;
};

// What each entry adds to the sums, on its node's scales; indexed by position in a half.
struct Units {
  i64* weights;
  int* rows;
  void* targets;  // per output: an integer as wide as the target
  i64* extras;    // per output, if the criterion's cells hold more than its gains need
};

struct Nodes {
  Open* open;
  double* centres;
  i64* extents;
  i64* totals;
  int* wanted;          // whether a split is still to be searched for
  const Piece* pieces;  // the entries that each block takes; null where a block takes a whole node
  i64 n_nodes;
  i64 n_pieces;
};

struct Tree {
  Node* nodes;
  double* values;
  Listed* levels;
  Surrogate* surrogates;
};

// A `ShapleyPlan` of trees/junctions.py, less its trees.
struct Walks {
  const Walk* all;
  const Junction* junctions;
  const Point* points;
  const int* columns;
  i64 n_walks;
  i64 most_points;  // of a walk
  i64 n_values;     // of a node
};

// A pair is a node and one of the slots that hold its features.
struct Search {
  Cut* cuts;    // per pair
  int* picks;   // per node: the slots whose cuts become tests, then NONE_CHOSEN
  i64* floors;  // per node: a precedence that one of its cuts has; null if every pair's cut counts
  i64 n_slots;
  i64 n_picks;
  i64 destination;  // of the tests
};

struct Codes {
  u16* of_cells;   // (rows, row_size); null for random cuts, which read the cells
  i64* edges;      // (features, 2^bits): the greatest key of each bin
  u8* is_mixed;    // (features, 2 x 2^bits): at 2^b + j, whether bin j of 2^b has several values
  i64 n_rows;
  i64 row_size;    // the features, in whole QUADs
  i64 bits;
};

// A pair's histogram has a column for each sum and one for the count of entries. A column holds
// a zero, the running total through each bin, then the missing values' sum.
struct Histograms {
  i64* cells;
  const i64* parents;
  const Plan* plans;
  const Ahead* ahead;  // per feature; null where features are drawn, and slots have one size
};

// The bins that may hide a better cut. Their entries are gathered and sorted, a round at a time.
struct Segments {
  Segment* all;
  i64 capacity;   // of `all`
  int* of_cell;   // position in `all`, or -1
  int* in_pair;   // whether the pair has any
  i64* rankings;  // per pair: the best so far of its cuts, by grade, then from the left
  int* tops;      // per pair: the bits of its edges' highest reach, or 0 if they have been judged
  int* leads;     // per node: the highest of those
  Cut* cuts;      // per segment
  i64* befores;   // per segment, if they have been narrowed: the sums left of what remains
  i64* keys;
  int* ids;
  i64 round_start;  // the range of `Segment.start` that `keys` and `ids` hold
  i64 round_end;
};

// What one block may hold of a node, for the searches that sort in their Scratch.
struct Capacity {
  i64 n_entries;
  i64 n_levels;
};

// Working space for each block: shared memory, or where that is too small a slice of `spill`.
struct Scratch {
  i64* spill;
  i64 words;
};

struct Division {
  int* places;          // per entry: its child, or the number of children if it has none
  i64* tallies;         // per node: COUNT and WEIGHT of each child, then of the unplaced
  i64* known_tallies;   // the same before surrogates had their say
  int* cursors;
  Cut* cuts;            // per node: the one that became its split
  i64 max_children;
};

// Where one batch's nodes lie among all those of the subtrees that are being numbered.
struct Numbering {
  int* n_below;  // per node: how many lie below it
  Spot* spots;
  i64 first;
  i64 first_child;
  i64 levels_before;  // listed by earlier batches
  i64 surrogates_before;
};

// The small nodes whose subtrees blocks are to grow, and where those go.
struct Roots {
  const Open* open;
  const double* centres;
  const int* order;  // in which they are taken
  int* n_taken;
  Subtree* spans;    // each has room from its `start` on, and gets its `n_nodes`
  i64* n_listed;     // levels, of all the subtrees
  i64 n_roots;
  i64 room_to_list;
};

// What each block that grows subtrees has of global memory. The first three are for `capacity` entries.
struct Store {
  u32* lists;       // two halves of a list for each feature
  Open* waiting;    // the right children that it has yet to reach
  double* centres;  // of those
  i64* sums;        // see Shelves; null if they fit shared memory
  i64* desks;       // likewise
  i64 capacity;
  i64 n_levels;     // that a desk has room for
  i64 desk_words;
};

// Where such a block keeps its arrays: words of shared memory, from `shared_words()`.
struct Shelves {
  // While it sorts a root:
  i64 keys;
  i64 ids;
  i64 bucket_ends;
  i64 mixed_buckets;
  // Afterwards:
  i64 bench;
  i64 extent;
  i64 totals;
  i64 centres;
  i64 features;       // per slot
  i64 tops;           // per slot: its highest reach
  i64 carries;        // per warp and class
  i64 classes;        // those that the node has
  i64 rough_totals;   // indexed as sums are
  i64 rough_weights;  // per entry
  i64 rough_targets;
  i64 new_ids;
  i64 sums;           // per thread: those left of a cut, and the missing values'
  i64 desks;          // per warp, for levels
};

// The rows that trees are grown on, as `Sample` in contract.py.
struct Sample {
  const int* rows;
  const void* targets;
  const double* weights;
  i64 n_rows;
};

// A table that is to be sent down trees.
struct Rows {
  const Column* columns;
  i64 n_rows;
  i64 n_staged;  // all its features if a block copies its rows to shared memory first, or else 0
};

// The arrays of PackedTrees, each kind end to end.
struct Forest {
  const Member* members;
  const Packed* nodes;
  const double* values;
  const u32* counts;
  const Listed* levels;
  i64 n_trees;
  i64 width;  // of a tree's values
};

// ---- Boosting ----

// The trained rows, then the held-out ones.
struct BinCodes {
  u32* by_row;  // four codes to a word, the first lowest
  u8* by_column;
  const BoostFeature* features;
  const double* edges;
  i64 is_exact;  // each value has a bin, whose edge it is
  i64 is_wide;   // a code takes a whole word, in both arrays
  i64 n_rows;
  i64 n_features;
  i64 row_words;
  i64 n_cells;  // of a histogram
};

struct Scored {
  Objective loss;
  const double* targets;
  const double* weights;
  const double* scores;  // (scores, rows)
  u64* derivatives;      // (scores, trained rows): two float32s, with the gradient lowest
  i64 n_scores;
  i64 n_rows;
  i64 n_trained;
};

// One tree in the making.
struct Growing {
  BoostPlan plan;
  BinCodes codes;
  const u64* derivatives;
  const double* totals;  // of |gradient| and of the Hessian
  int* halves;
  Grown* nodes;
  BestCut* cuts;
  Place* places;
  Wave* wave;
  Job* jobs;
  i64* job_ends;  // (2, most_jobs): running counts of the jobs' chunks to divide, and of their pieces to sum
  i64* histograms;
  i64 most_jobs;
  i64 n_trained;
};
