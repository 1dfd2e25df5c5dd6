// Turning cells into codes, a thread to a row.
#include "storage/cells.cuh"

// Marks the edges that the value would cross as a float32.
INLINE void note_crossing(const double* edges, int* needs_float64, double value, int code) {
  double rounded = fabs(value) < LEAST_FLOAT32 ? 0.0 : (double)(float)value;
  if (rounded == value) return;
  for (; rounded > edges[code]; ++code) atomicOr(needs_float64 + code, 1);
  for (; code > 0 && rounded <= edges[code - 1] && rounded < value; --code) atomicOr(needs_float64 + code - 1, 1);
}

// Codes `n_rows` rows, which may be listed, from `first_row` of the codes on.
KERNEL code_examples(BinCodes codes, const Column* columns, const int* rows, i64 n_rows, i64 first_row, int* needs_float64) {
  i64 i = thread_in_grid(), row = first_row + i;
  if (i >= n_rows) return;
  u32 four = 0;
  for (i64 index = 0; index < codes.n_features; ++index) {
    const BoostFeature& feature = codes.features[index];
    i64 key = key_at(columns[index], rows ? rows[i] : i);
    int code = feature.n_bins;
    if (key != MISSING_KEY && feature.is_categorical) {
      code = level_of(key);
    } else if (key != MISSING_KEY) {
      const double* own = codes.edges + feature.first_edge;
      code = count_below([&](int j) { return key_of(own[j]); }, feature.n_bins - 1, key);
      if (first_row == 0 && !codes.is_exact && columns[index].type != FLOAT32)
        note_crossing(own, needs_float64 + feature.first_edge, value_of(key), code);
    }
    if (codes.is_wide) {
      codes.by_row[row * codes.row_words + index] = ((u32*)codes.by_column)[index * codes.n_rows + row] = code;
      continue;
    }
    codes.by_column[index * codes.n_rows + row] = (u8)code;
    four |= (u32)code << 8 * (index % 4);
    if (index % 4 == 3 || index == codes.n_features - 1) codes.by_row[row * codes.row_words + index / 4] = four, four = 0;
  }
}
