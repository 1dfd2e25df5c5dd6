"""The numbers on which the back ends must agree. CUDA's header declares every one of them."""

from jtree_kernels import contract

# ---- Sums ----

# The sums over a set of rows are int64s. They begin with these two; after that head come the
# criterion's own, output by output.
ROWS, WEIGHT, HEAD = range(3)
COUNT = 0  # a tally holds, for each child, the COUNT of its entries and their WEIGHT
SHARED_ROW = 2**30  # what a whole row adds to ROWS where rows are shared; otherwise it adds 1
CAPACITY = 2.0**61  # of a sum, leaving room for rounding
STALE = 2.0**-14  # sums that fill less of their capacity than this get new scales
ROUNDING = 1e-12  # what sums of weights may fall short of a limit that they meet on paper
LIGHTEST = 2.0**-1000  # a share of a share must not vanish

# ---- Gains ----

EPSILON = 2.0**-52
TINY = 2.0**-900
LOG_2 = 0.6931471805599453
INADMISSIBLE = -1.0  # as a gain
GRID = 2.0**-36  # of the node's cost: one grade
TIE_GRADES = 31  # under 1e-9 of the cost: misclassification ranks cuts without gain by these
TOP_GRADE = 2**38  # above any real gain's
FEATURE_BITS = contract.MAX_FEATURES.bit_length()
NO_PRECEDENCE = -1

# ---- Choices ----

LEARNED, SURROGATES, FRACTIONAL = range(3)  # RULE["missing"]
BY_GAIN, BY_RATIO, BY_C45 = range(3)  # RULE["selection"]
NONE_CHOSEN = -1  # as a slot
RATIO_GRID = 2.0**32
J48_TOLERANCE = 1e-6
AVERAGE_SLACK = 1e-3  # J48 lets a gain fall this far below the average
MAX_EXHAUSTIVE = 12  # levels in a node up to which every subset is tried, if no order is exact
MAX_ORDERS = 8  # beyond that, the levels are ordered by each of this many classes or outputs
UNLISTED = -1  # the side of a level that a subset leaves out

# What a node's seed is used for. Each use draws from its own stream.
CHILDREN, FEATURES, THRESHOLDS, LEVELS = range(4)
