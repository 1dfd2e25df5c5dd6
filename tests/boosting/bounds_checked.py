"""Random boosted fits, to be run under NUMBA_BOUNDSCHECK=1. Compiling takes about a minute."""

import numba

from tests.support.boosting import random_case

assert numba.config.BOUNDSCHECK, "set NUMBA_BOUNDSCHECK=1"
for seed in range(40):
    model, arguments = random_case(seed, [33, 700, 7000][seed % 3], 80)
    assert model.set_params(n_jobs=3).fit(*arguments).n_iter_ == 2
