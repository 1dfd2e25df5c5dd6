// A thread takes a row down packed nodes, which trees/packed.py lays out.
#include "storage/cells.cuh"

// One row's cells, as the high halves of their float64s in signed order. Those nearly always settle
// a test, and hold all of a level. A walk that will need most cells first copies them to shared
// memory, where the threads' reads never conflict.
struct Row {
  static constexpr int MISSING = 0x7FFFFFFF;

  const Column* columns;
  i64 number;
  int* staged;

  INLINE Row(const Rows& rows, i64 number) : columns(rows.columns), number(number), staged(nullptr) {
    int* own = (int*)shared_words() + threadIdx.x;
    for (int feature = 0; feature < rows.n_staged; ++feature) own[feature * blockDim.x] = high(feature);
    if (rows.n_staged) staged = own;
  }

  static INLINE int in_signed_order(int bits) { return bits < 0 ? -(bits & 0x7FFFFFFF) : bits; }

  INLINE i64 key(int feature) const { return key_at(columns[feature], number); }
  INLINE int high(int feature) const {
    return staged ? staged[feature * blockDim.x] : in_signed_order((int)(__double_as_longlong(value_of(key(feature))) >> 32));
  }
};

INLINE int level_of_high(int high) { return level_of((i64)high << 32); }

// Returns the first node that is a stop: a leaf, or a test that does not fit a packed node.
INLINE const Packed* descend(const Packed* node, const Row& row, i64& word) {
  for (;;) {
    uint4 own = __ldg((const uint4*)node);
    u32 test = own.z, offset = own.w;
    word = (i64)((u64)own.y << 32 | own.x);
    if (offset == 0) return node;
    int high = row.high(test & FEATURE), threshold = Row::in_signed_order((int)own.y);
    bool goes_right = high > threshold;
    if (test & IS_MASK) goes_right = word >> (high == Row::MISSING ? OTHER_LEVELS : lesser(level_of_high(high), OTHER_LEVELS)) & 1;
    else if (high == Row::MISSING) goes_right = test & MISSING_GOES_RIGHT;
    else if (high == threshold) goes_right = row.key(test & FEATURE) > key_of_bits(word);
    node = (const Packed*)((const char*)node + offset) + goes_right;
  }
}

struct Stop {
  int kind, count;
  u32 start;

  INLINE explicit Stop(i64 word) : kind((int)(word >> 48)), count((u16)(word >> 32)), start((u32)word) {}
};
