// The loss and its derivatives, as in rule/boosting/losses.py.
#include "rule/arithmetic.cuh"

INLINE double own_exp(double x) {
  x = lesser(greater(x, -MAX_EXPONENT), MAX_EXPONENT);
  double rounded = x * (1.0 / LOG_2) + ROUNDER, r = x - (rounded - ROUNDER) * LOG_2, r2 = r * r;
  double low = (1.0 + r) + r2 * (1.0 / 2 + r * (1.0 / 6));
  double high = (1.0 / 24 + r * (1.0 / 120)) + r2 * ((1.0 / 720 + r * (1.0 / 5040)) + r2 * (1.0 / 40320));
  u64 bits = (u64)__double_as_longlong(low + (r2 * r2) * high) + ((u64)__double_as_longlong(rounded) << 52);
  return __longlong_as_double((i64)bits);
}

INLINE double log_one_plus(double x) { return log_ratio(1.0 + x, 1.0, x); }

struct Row {
  double target, weight, highest, total;  // the last two for softmax
  const double* scores;                   // its first; the others follow at intervals of all rows
};

INLINE Row read_row(const Scored& s, i64 index) {
  Row row{s.targets[index], s.weights ? s.weights[index] : 1.0, -infinity(), 0.0, s.scores + index};
  if (s.loss.kind != SOFTMAX_LOSS) return row;
  for (i64 k = 0; k < s.n_scores; ++k) row.highest = greater(row.scores[k * s.n_rows], row.highest);
  for (i64 k = 0; k < s.n_scores; ++k) row.total += own_exp(row.scores[k * s.n_rows] - row.highest);
  return row;
}

INLINE double pinball_gradient(const Scored& s, const Row& row) {
  return row.target >= row.scores[0] ? -s.loss.quantile : 1.0 - s.loss.quantile;
}

INLINE double loss_of(const Scored& s, const Row& row) {
  double y = row.target, raw = row.scores[0];
  switch (s.loss.kind) {
    case SQUARED_LOSS: return 0.5 * ((raw - y) * (raw - y));
    case PINBALL_LOSS: return pinball_gradient(s, row) * (raw - y);
    case POISSON_LOSS: return own_exp(raw) - y * raw;
    case GAMMA_LOSS: return raw + y * own_exp(-raw);
    case LOGISTIC_LOSS: return log_one_plus(own_exp(-fabs(raw))) + greater(y > 0 ? -raw : raw, 0.0);
    default: return log_one_plus(row.total - 1.0) + (row.highest - row.scores[(i64)y * s.n_rows]);
  }
}

INLINE void differentiate(const Scored& s, const Row& row, i64 score, double& g, double& h) {
  double y = row.target, raw = row.scores[score * s.n_rows];
  if (s.loss.kind == SQUARED_LOSS) {
    g = raw - y, h = 1.0;
  } else if (s.loss.kind == PINBALL_LOSS) {
    g = pinball_gradient(s, row), h = 1.0;
  } else if (s.loss.kind == POISSON_LOSS) {
    h = own_exp(raw), g = h - y;
  } else if (s.loss.kind == GAMMA_LOSS) {
    h = y * own_exp(-raw), g = 1.0 - h;
  } else if (s.loss.kind == LOGISTIC_LOSS) {
    double odds = own_exp(-fabs(raw)), likelier = 1.0 / (1.0 + odds), rarer = odds * likelier;
    double miss = (raw > 0) == (y > 0) ? rarer : likelier;
    g = y > 0 ? -miss : miss, h = rarer * likelier;
  } else {
    double share = own_exp(raw - row.highest) * (1.0 / row.total);
    g = share - (y == (double)score ? 1.0 : 0.0), h = share * (1.0 - share);
  }
}

INLINE double weighed(double derivative, double weight, double unit) {
  return lesser(greater(derivative * weight * unit, -MAX_DERIVATIVE), MAX_DERIVATIVE);
}

// The whole block folds `n` numbers, and thread 0 writes their sum.
INLINE void fold(double* numbers, i64 n, double* sum) {
  __syncthreads();
  bool is_empty = n == 0;
  for (; n > 1; n = (n + 1) >> 1) {
    for (i64 i = threadIdx.x; i < n >> 1; i += blockDim.x) numbers[i] += numbers[i + ((n + 1) >> 1)];
    __syncthreads();
  }
  if (threadIdx.x == 0) *sum = is_empty ? 0.0 : numbers[0];
  __syncthreads();
}

// A block of SUM_TILE threads takes a tile of the rows from `start` to `end`. `by_tile` is
// (totals, tiles). Without `given_gradients`, which are (scores, trained rows), the loss gives them.
KERNEL evaluate_tiles(Scored s, i64 start, i64 end, i64 differentiates, i64 measures, const double* given_gradients, const double* given_hessians, double* by_tile) {
  i64 first = start + (i64)blockIdx.x * SUM_TILE, index = first + threadIdx.x, n = lesser(end - first, (i64)SUM_TILE);
  double *numbers = (double*)shared_words(), *sums = by_tile + blockIdx.x;
  Row row = read_row(s, lesser(index, end - 1));
  if (measures) {
    numbers[threadIdx.x] = row.weight > 0 ? loss_of(s, row) * row.weight : 0.0;
    fold(numbers, n, sums + 2 * s.n_scores * gridDim.x);
  }
  for (i64 score = 0; differentiates && score < s.n_scores; ++score) {
    double g = 0.0, h = 0.0;
    i64 place = score * s.n_trained + index;
    if (index < end) {
      if (given_gradients) g = given_gradients[place], h = given_hessians[place];
      else differentiate(s, row, score, g, h);
      g = weighed(g, row.weight, s.loss.gradient_unit), h = weighed(h, row.weight, s.loss.hessian_unit);
      s.derivatives[place] = (u64)__float_as_uint((float)h) << 32 | __float_as_uint((float)g);
    }
    numbers[threadIdx.x] = fabs(g);
    fold(numbers, n, sums + 2 * score * gridDim.x);
    numbers[threadIdx.x] = h;
    fold(numbers, n, sums + (2 * score + 1) * gridDim.x);
  }
}

// A block to a total.
KERNEL fold_tiles(double* by_tile, i64 n_tiles, double* totals) {
  fold(by_tile + blockIdx.x * n_tiles, n_tiles, totals + blockIdx.x);
}
