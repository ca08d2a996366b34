"""Every Stan type, in a program with an include, a C++ header and build options."""

import shutil

import numpy as np
import pytest
from helpers import STAN

from sbcflow.core.errors import UserError

pytestmark = pytest.mark.slow


@pytest.fixture
def shapes(project):
    folder = project.folder / "mes modèles, d'été"
    shutil.copytree(STAN, folder)
    code = (folder / "shapes.stan").read_bytes()
    (folder / "shapes.stan").write_bytes(b"\xef\xbb\xbf" + code.replace(b"\n", b"\r\n"))
    files = {"stan": "shapes.stan", "simulator": "shapes.py", "user_header": "thrice.hpp"}
    project.model |= {key: f"{folder.name}/{name}" for key, name in files.items()}
    project.model["stanc_options"] = {"warn-pedantic": True, "use-opencl": False}
    project.model["cpp_options"] = {"STAN_THREADS": True}
    before = sorted(folder.iterdir())
    yield project
    assert sorted(folder.iterdir()) == before, "something was written beside the user's files"


def test_every_type_is_matched_by_name_and_passes(shapes):
    shapes.use(100, method="nuts", chains=2, iter_warmup=300, iter_sampling=300).run()
    found = shapes.shapes
    constant = {name for name, shape in found.items() if shape == "constant"}
    assert constant == {"C[1,1]", "C[2,2]", "infinite"}
    assert {"beta[1]", "m[2,3]", "pairs[2].2[1]", "z[1].imag", "positive", "large", "mixed"} <= set(
        found
    )
    assert len(found) == 27  # with log_likelihood and log_density, and nothing for `empty`
    assert shapes.summary.verdict == "pass"
    assert (shapes.table("calibration").unranked == 0).all()
    # The priors' means are far apart, so a swapped element would show here.
    ranks = shapes.table("ranks").query(
        "quantity not in @constant and not quantity.str.startswith('log_')"
    )
    assert ((ranks["mean"] - ranks.truth).groupby(ranks.quantity).mean().abs() < 0.7).all()
    assert (ranks.query("quantity == 'large'").ties == 0).all()


def test_listed_variables_that_truth_lacks_are_computed_by_stan(shapes):
    shapes.model["variables"] = ["beta", "m", "doubled", "tripled"]
    shapes.use(3, method="pathfinder", num_threads=2).run()
    truth = shapes.table("ranks").pivot(index="sim", columns="quantity", values="truth")
    np.testing.assert_allclose(truth["doubled[2,1,3]"], 2 * truth["m[1,3]"])
    np.testing.assert_allclose(truth["tripled"], 3 * truth["beta[1]"])
    assert "mixed" in truth  # though it needs variables that are not stored
    assert "large" not in truth


def test_a_computed_variable_alone_can_show_that_the_data_moved_the_posterior(shapes):
    shapes.model["variables"] = ["tripled"]
    ranks = shapes.use(1, method="laplace").run().table("ranks")
    assert ranks.query("is_parameter").quantity.tolist() == ["tripled"]


def test_a_misspelt_variable_is_an_error(shapes):
    shapes.model["variables"] = ["betta"]
    with pytest.raises(UserError, match="unknown variable 'betta'. Did you mean 'beta'"):
        shapes.use(1, method="laplace").run()
