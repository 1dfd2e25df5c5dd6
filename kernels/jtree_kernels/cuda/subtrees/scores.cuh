// The screen for whole lists with one output. Entries are made rough one by one, so that running sums
// take 32 bits and a warp scores 32 cuts at a time.
#include "rule/layouts.cuh"
#include "search/screen.cuh"
#include "subtrees/workshop.cuh"

// Gives the bench's node its gauge and its rough units. A whole block calls this.
INLINE void roughen(const Workshop& shop) {
  const Problem& p = shop.p;
  Bench& bench = shop.bench();
  const i64* totals = shop.totals();
  u32* rough_totals = shelf<u32>(shop.shelves.rough_totals);
  for (i64 k = threadIdx.x; k < p.width; k += blockDim.x)  // counts are rough enough as they are
    rough_totals[k] = p.weighted || (k == HEAD && !Criterion::HAS_CLASSES) ? 0 : (u32)totals[k];
  if (threadIdx.x == 0) {
    i64 none_missing = 0;
    bench.gauge = open_feature(p, shop.nodes(), 0, 0, &none_missing, 0).gauge;
    int n_present = 0;
    ROLLED for (int label = 0; label < p.n_classes; ++label)
      if (totals[HEAD + label]) shelf<int>(shop.shelves.classes)[n_present++] = label;
    bench.n_present = n_present;
  }
  __syncthreads();
  for (int id = threadIdx.x; id < shop.size(); id += blockDim.x) {
    i64 i = bench.node.start + id;
    if (p.weighted) {
      u32 weight = shelf<u32>(shop.shelves.rough_weights)[id] = bench.gauge.weight(shop.units.weights[i]);
      atomicAdd(rough_totals + WEIGHT, weight);
      if (Criterion::HAS_CLASSES) atomicAdd(rough_totals + HEAD + ((const int*)shop.units.targets)[i], weight);
    }
    if (!Criterion::HAS_CLASSES) {
      u32 target = shelf<u32>(shop.shelves.rough_targets)[id] = bench.gauge.sum(((const i64*)shop.units.targets)[i]);
      atomicAdd(rough_totals + HEAD, target);
    }
  }
  __syncthreads();
}

// The weight of the entries that `count`, in this lane and those before it.
INLINE u32 running_weight(const Problem& p, bool counts, u32 weight) {
  return p.weighted ? warp_running_sum(counts ? weight : 0) : votes_through(__ballot_sync(ALL_LANES, counts));
}

// A warp's way along a list, with an item for each lane at a time.
struct Scorer {
  const Problem& p;
  const Shelves& shelves;
  int n, n_present;
  u32 whole_weight, whole_sum;  // the latter of class 1, or of the targets
  u32 weight_before = 0, sum_before = 0;

  INLINE Scorer(const Problem& p, const Workshop& shop)
      : p(p), shelves(shop.shelves), n(shop.size()), n_present(shop.bench().n_present) {
    whole_weight = whole(WEIGHT), whole_sum = whole(p.n_classes == 2 ? HEAD + 1 : HEAD);
    if (!has_many_classes()) return;
    __syncwarp();
    for (int label = own_lane(); label < p.n_classes; label += WARP) carries()[label] = 0;
  }

  INLINE bool has_many_classes() const { return Criterion::HAS_CLASSES && p.n_classes > 2; }
  INLINE u32 whole(int k) const { return shelf<u32>(shelves.rough_totals)[k]; }
  INLINE u32* carries() const { return shelf<u32>(shelves.carries) + own_warp() * p.n_classes; }

  // Of the cut after `item`, which has `n_left` entries to its left.
  INLINE float score(u32 item, u32 n_left) {
    u32 weight = 1, left_weight = n_left;
    if (p.weighted) {
      weight = shelf<u32>(shelves.rough_weights)[id_of(item)];
      left_weight = weight_before + warp_running_sum(weight), weight_before = last_lanes(left_weight);
    }
    RoughCut cut = {left_weight, whole_weight - left_weight, n_left, n - n_left};
    if (has_many_classes()) return score_classes(cut, class_of(item), weight);
    u32 left = sum_before + (Criterion::HAS_CLASSES ? running_weight(p, class_of(item), weight)
                                                    : warp_running_sum(shelf<u32>(shelves.rough_targets)[id_of(item)]));
    sum_before = last_lanes(left);
    float score = Criterion::score_term(p, cut, left, whole_sum - left);
    if (!Criterion::HAS_CLASSES) return score;
    return score + Criterion::score_term(p, cut, cut.left_weight - left, cut.right_weight - (whole_sum - left));
  }

  INLINE float score_classes(const RoughCut& cut, int own_class, u32 weight) const {
    float score = 0.0f;
    __syncwarp();
    for (int j = 0; j < n_present; ++j) {
      int label = shelf<int>(shelves.classes)[j];
      u32 left = carries()[label] + running_weight(p, own_class == label, weight);
      score += Criterion::score_term(p, cut, left, whole(HEAD + label) - left);
    }
    __syncwarp();  // the carries have been read
    atomicAdd(carries() + own_class, weight);
    return score;
  }
};

// The highest reach among a list's cuts that leave enough rows on both sides. A whole warp calls this.
// Missing values go right, and then left: for that, the same walk starts where they do.
INLINE float screen_list(const Workshop& shop, const List& list) {
  float top = -(float)infinity();
  int n = list.n, n_missing = n - list.count_known(), fewest = (int)lesser(shop.p.rule.min_rows_leaf, (i64)n);
  with_known_layout(shop.p, [&](const Problem& p) {
    for (int n_first = 0;; n_first = n_missing) {
      auto item_at = [&](int step) {
        int position = lesser(step, n - 1) - n_first;
        return list.items[position < 0 ? position + n : position];
      };
      Scorer scorer(p, shop);
      u32 ahead = item_at(own_lane()), next_ahead = item_at(own_lane() + 1);  // asked for a turn early
      for (int first = 0; first < n - 1; first += WARP) {
        int step = first + own_lane();
        u32 item = ahead, next = next_ahead;
        ahead = item_at(step + WARP), next_ahead = item_at(step + WARP + 1);
        float score = scorer.score(item, step + 1);
        if (values_differ(item, next) && step >= greater(n_first, fewest - 1) && step < n - fewest) top = fmaxf(top, score);
      }
      if (n_first == n_missing) break;
    }
  });
  return shop.bench().gauge.reach(team_top<Warp>(top));
}
