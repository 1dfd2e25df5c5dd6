// Shapley values by the walks of trees/junctions.py, a thread to a row. Every row visits every
// junction, so a warp never diverges. The operations are those of cpu/shapley.py, in its order.
#include "storage/cells.cuh"

// One thread's numbers for the junctions on its path, interleaved with the other threads'.
struct Path {
  double* numbers;
  i64 n_threads, n_points, n_values;

  INLINE double& at(i64 depth, i64 slot) const {
    return numbers[(depth * (1 + 2 * n_points * (1 + n_values)) + slot) * n_threads];
  }
  INLINE double& lean(i64 depth) const { return at(depth, 0); }
  INLINE double& reach(i64 depth, int point) const { return at(depth, 1 + point); }
  INLINE double& belief(i64 depth, int point) const { return at(depth, 1 + n_points + point); }
  INLINE double& mean(i64 depth, int side, i64 value, int point) const {
    return at(depth, 1 + (2 + side * n_values + value) * n_points + point);
  }
};

INLINE void descend(const Path& path, const Junction& parent, const Junction& junction, int n_points) {
  double cover = junction.side ? 1 - parent.cover : parent.cover;
  double lean = junction.side ? -path.lean(parent.depth) : path.lean(parent.depth);
  ROLLED for (int point = 0; point < n_points; ++point) {
    double before = path.belief(parent.recalled_depth, point), chance = cover + before * lean;
    path.reach(junction.depth, point) = path.reach(parent.depth, point) * chance;
    if (junction.is_recalled) path.belief(junction.depth, point) = chance > 0 ? before * (cover + lean) / chance : 0.0;
  }
}

// Credits the junction's column, whose scores begin at `totals`, and passes the mean of both sides up.
INLINE void ascend(const Path& path, const Junction& junction, const double* values, const Point* points, int n_points, double* totals) {
  double lean = path.lean(junction.depth);
  ROLLED for (i64 k = 0; k < path.n_values; ++k) {
    auto side_mean = [&](int side, int leaf, int point) {
      return leaf == NO_LEAF ? path.mean(junction.depth + 1, side, k, point) : values[leaf * path.n_values + k];
    };
    double total = totals[k];
    ROLLED for (int point = 0; point < n_points; ++point) {
      double second = side_mean(1, junction.second_leaf, point);
      double difference = side_mean(0, junction.first_leaf, point) - second;
      double belief = path.belief(junction.recalled_depth, point), pull = belief * lean;
      total += points[point].weight * path.reach(junction.depth, point) * (1 - belief) * pull * difference;
      path.mean(junction.depth, junction.side, k, point) = second + (junction.cover + pull) * difference;
    }
    totals[k] = total;
  }
}

// `totals` is (rows, n_columns, n_scores). The grid strides over the rows.
HEAVY_KERNEL add_shapley_values(Tree tree, Walks walks, const Column* columns, i64 n_rows, i64 n_columns, i64 n_scores, double* paths, double* totals) {
  Path path{paths + thread_in_grid(), (i64)gridDim.x * blockDim.x, walks.most_points, walks.n_values};
  for (i64 row = thread_in_grid(); row < n_rows; row += path.n_threads) {
    for (i64 number = 0; number < walks.n_walks; ++number) {
      const Walk walk = walks.all[number];
      const Point* points = walks.points + walk.first_point;
      ROLLED for (int point = 0; point < walk.n_points; ++point) path.reach(0, point) = 1.0, path.belief(0, point) = points[point].known;
      for (int index = walk.start; index < walk.end; ++index) {
        const Junction junction = walks.junctions[index];
        if (junction.depth) descend(path, walks.junctions[junction.parent], junction, walk.n_points);
        int child = next_child(tree, tree.nodes[junction.node], columns, row);
        path.lean(junction.depth) = child == EVERY_CHILD ? 0.0 : (child < junction.boundary) - junction.cover;
        int next_depth = index + 1 < walk.end ? walks.junctions[index + 1].depth : 0;
        for (int done = index, depth = junction.depth; depth >= next_depth; --depth) {
          const Junction own = walks.junctions[done];
          double* scores = totals + (row * n_columns + walks.columns[own.column]) * n_scores + walk.score;
          ascend(path, own, tree.values, points, walk.n_points, scores);
          done = own.parent;
        }
      }
    }
  }
}
