"""The evidence of PyMC and NumPyro models."""

import numpy as np
import pytest
from embedding import fit, model_of
from scipy import stats

from sbcflow.core.errors import NoEvidence

pytestmark = [pytest.mark.slow, pytest.mark.apart]

COUNTS = {"y": np.array([4])}
POISSON = {
    "pymc": 'pm.Poisson("y", pm.Gamma("rate", 3, 0.5), observed=data["y"])',
    "numpyro": 'sample("y", dist.Poisson(sample("rate", dist.Gamma(3, 0.5))), obs=data["y"])',
}
FLAT = {
    "pymc": 'pm.Poisson("y", pm.HalfFlat("rate"), observed=data["y"])',
    "numpyro": "flat = dist.ImproperUniform(dist.constraints.positive, (), ())\n"
    'sample("y", dist.Poisson(sample("rate", flat)), obs=data["y"])',
}


@pytest.mark.parametrize("library", POISSON)
def test_bridge_sampling_runs_on_the_librarys_own_nuts(tmp_path, library):
    model = model_of(tmp_path, library, POISSON[library], COUNTS)
    model.require_evidence(COUNTS)
    found = fit(model, COUNTS, "bridge").diagnostics
    assert found["log_evidence_sd"] < 0.01
    exact = stats.nbinom.logpmf(4, 3, 1 / 3)
    assert found["log_integral"] == pytest.approx(exact, abs=4 * found["log_evidence_sd"])


@pytest.mark.parametrize("library", FLAT)
def test_a_flat_prior_is_refused_by_name(tmp_path, library):
    with pytest.raises(NoEvidence, match="`rate`, whose prior is flat"):
        model_of(tmp_path, library, FLAT[library], COUNTS).require_evidence(COUNTS)
