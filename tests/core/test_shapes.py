import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sbcflow.core.records import fingerprint
from sbcflow.core.shapes import one_draw, shaped
from sbcflow.core.variables import flatten, tidy_dict
from sbcflow.simulate.posterior import spread_index

shapes = st.lists(st.integers(1, 11), max_size=2)
arrays = st.builds(
    lambda shape, unit: (np.arange(np.prod(shape, dtype=int)).reshape(shape) + 1) * unit,
    shapes,
    st.sampled_from([1, 0.37, 0.5 + 1j]),
)
tuples = st.tuples(arrays, st.one_of(arrays, st.tuples(arrays, arrays)))
values = st.one_of(arrays, tuples, tuples.map(lambda t: [t, t]), tuples.map(lambda t: [[t], [t]]))


@pytest.mark.slow
@given(st.dictionaries(st.sampled_from(["a", "ab", "c"]), values, min_size=1), st.randoms())
def test_named_scalars_in_any_order_get_their_shapes_back(truth, random):
    truth = tidy_dict(truth, "truth")
    names, row = flatten(truth)
    order = random.sample(range(len(names)), len(names))
    rebuilt = shaped(tuple(names[i] for i in order), np.array([row * 0.3, row])[:, order])
    assert fingerprint(flatten({k: one_draw(rebuilt[k], 1) for k in truth})) == fingerprint(
        (names, row)
    )


@given(st.integers(2, 2000), st.integers(4000, 30_000))
def test_any_first_truths_lie_far_apart_in_the_chains(simulations, draws):
    places = np.sort([spread_index(sim, draws) for sim in range(simulations)])
    assert places[-1] < draws
    assert np.diff(places).min() >= draws // (2 * simulations)
