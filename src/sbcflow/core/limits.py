"""The limits by which fits are judged. Each stands here once, for checks, tables and figures."""

MOST_K_HAT = 0.7
"""Above this, importance weights are unreliable (Vehtari, Simpson, Gelman, Yao and Gabry 2024)."""
LEAST_EBFMI = 0.2
"""Below this, chains are slow to cross energy levels (Betancourt 2016)."""
LEAST_ESS_PER_CHAIN = 100
"""With fewer effective draws, R-hat and ESS are themselves in doubt (Vehtari et al. 2021)."""
LEAST_ESS_PER_ITERATION = 0.001
"""Below this, the estimate of the ESS is itself biased (Betancourt 2017)."""
LEAST_ESS_PER_RESAMPLED_DRAW = 5
"""Resampling from n effective draws inflates the ranks' variance by about `rank_draws` / n."""
