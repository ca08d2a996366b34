"""The works that a study's methods paragraph may cite."""

OF_METHODS = {
    "nuts": "the No-U-Turn sampler; Hoffman and Gelman 2014",
    "advi": "automatic differentiation variational inference; Kucukelbir et al. 2017",
    "laplace": "a Laplace approximation",
    "pathfinder": "Pathfinder; Zhang et al. 2022",
    "bridge": "bridge sampling on draws of the No-U-Turn sampler; Meng and Wong 1996",
    "ehmc": "empirical Hamiltonian Monte Carlo; Wu et al. 2018",
    "nested": "dynamic nested sampling; Speagle 2020",
    "svgd": "Stein variational gradient descent; Liu and Wang 2016",
    "renyi": "variational inference by Rényi's divergence; Li and Turner 2016",
    "flow": "a normalizing flow; Rezende and Mohamed 2015",
    "ensemble": "an ensemble of optima; Lakshminarayanan et al. 2017",
    "exact": "the exact posterior",
    "python": "our own code",
}
"""How the paragraph describes each method."""

_WORKS = {
    "Arnold et al. 2023": (
        "Sequentially valid tests for forecast calibration. Annals of Applied Statistics 17(3)"
    ),
    "Carpenter et al. 2017": (
        "Stan: a probabilistic programming language. Journal of Statistical Software 76(1)"
    ),
    "Gandy and Scott 2020": "Unit testing for MCMC and other Monte Carlo methods. arXiv:2001.06465",
    "Hoffman and Gelman 2014": (
        "The No-U-Turn sampler: adaptively setting path lengths in Hamiltonian Monte Carlo. "
        "Journal of Machine Learning Research 15"
    ),
    "Kucukelbir et al. 2017": (
        "Automatic differentiation variational inference. Journal of Machine Learning Research 18"
    ),
    "Lakshminarayanan et al. 2017": (
        "Simple and scalable predictive uncertainty estimation using deep ensembles. NeurIPS 30"
    ),
    "Li and Turner 2016": "Rényi divergence variational inference. NeurIPS 29",
    "Liu and Wang 2016": (
        "Stein variational gradient descent: a general purpose Bayesian inference algorithm. "
        "NeurIPS 29"
    ),
    "Meng and Wong 1996": (
        "Simulating ratios of normalizing constants via a simple identity: a theoretical "
        "exploration. Statistica Sinica 6(4)"
    ),
    "Modrák et al. 2023": (
        "Simulation-based calibration checking for Bayesian computation: the choice of test "
        "quantities shapes sensitivity. Bayesian Analysis. doi:10.1214/23-BA1404"
    ),
    "Mölder et al. 2021": "Sustainable data analysis with Snakemake. F1000Research 10:33",
    "Rezende and Mohamed 2015": "Variational inference with normalizing flows. ICML 32",
    "Speagle 2020": (
        "dynesty: a dynamic nested sampling package for estimating Bayesian posteriors and "
        "evidences. Monthly Notices of the Royal Astronomical Society 493(3)"
    ),
    "Säilynoja et al. 2022": (
        "Graphical test for discrete uniformity and its applications in goodness-of-fit evaluation "
        "and multiple sample comparison. Statistics and Computing 32(2)"
    ),
    "Talts et al. 2018": (
        "Validating Bayesian inference algorithms with simulation-based calibration. "
        "arXiv:1804.06788"
    ),
    "Vehtari et al. 2024": (
        "Pareto smoothed importance sampling. Journal of Machine Learning Research 25"
    ),
    "Wu et al. 2018": "Faster Hamiltonian Monte Carlo by learning leapfrog scale. arXiv:1810.04449",
    "Zhang et al. 2022": (
        "Pathfinder: parallel quasi-Newton variational inference. Journal of Machine Learning "
        "Research 23"
    ),
}
REFERENCES = {key: f"{key}. {work}." for key, work in _WORKS.items()}
"""Each work's line in the list of references, by the words that cite it."""
