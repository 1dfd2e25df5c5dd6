// Each numeric feature's best cut in small nodes: a block sorts a pair's entries and scans them.
#include "scan.cuh"

// Takes the nodes with more than `fewest` and at most `capacity` entries.
KERNEL search_sorted(Problem p, Nodes nodes, Entries entries, Units units, Search search,
                     i64 fewest, i64 capacity, Scratch scratch) {
  i64 *missing = scratch_of(scratch), *sums = missing + p.width, *space = sums + scan_words(p);
  for (i64 pair = blockIdx.x; pair < nodes.n_nodes * search.n_slots; pair += gridDim.x) {
    i64 index = pair / search.n_slots;
    const Open& node = nodes.open[index];
    Cut& cut = search.cuts[pair];
    int n = (int)(node.end - node.start), feature = cut.feature;
    if (n <= fewest || n > capacity || feature < 0 || p.columns[feature].n_levels) continue;
    Run run = sort_node(p, node, entries, units, feature, space, capacity, missing);
    if (run.n_known == 0 || run.keys[0] == run.keys[n - 1]) continue;
    Judge judge = open_feature(p, nodes, index, feature, missing, 1);
    i64 boundary = 0, n_admissible = 0, start = node.start;
    if (p.rule.random_cuts) {
      Range range = {};
      for (int i = threadIdx.x; i < run.n_known; i += blockDim.x) range.include(run.keys[i]);
      boundary = random_boundary(node, feature, range.of_team());
    }
    Best best = scan_run(
        p, judge, sums, run.n_known - (judge.n_sides == 1), [](i64) { return 0ll; },
        [&](int i, auto add) { add_entry(p, units, start + run.ids[i], add); },
        [&](int i) {
          i64 below = run.keys[i], above = run.keys[i + 1];
          return p.rule.random_cuts && above != MISSING_KEY ? below <= boundary && boundary < above : below != above;
        },
        n_admissible);
    if (p.rule.selection == BY_C45) n_admissible = team_sum(n_admissible);
    if (team_winner(best).is(best)) {
      record_best(judge, best, cut);
      cut.boundary = boundary, cut.below = run.keys[best.position], cut.above = run.keys[best.position + 1];
      cut.n_cuts = p.rule.selection == BY_C45 ? n_admissible : 0;
    }
  }
}
