import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from sbcflow.core.errors import UserError
from sbcflow.core.records import decode, encode, fingerprint
from sbcflow.core.variables import flatten, match, tidy_dict, unflatten

numbers = st.one_of(
    arrays(dtype, array_shapes(min_dims=0, max_dims=3, min_side=0, max_side=3), elements=elements)
    for dtype, elements in [
        (float, st.floats()),
        (np.int64, st.integers(-(2**31), 2**31)),
        (complex, st.complex_numbers()),
    ]
)
tuples = st.recursive(numbers, lambda inner: st.tuples(inner, inner), max_leaves=4)
values = tuples | st.tuples(tuples, tuples).map(lambda pair: [[pair, pair]] * 2)
truths = st.dictionaries(st.sampled_from("abc"), values).map(lambda v: tidy_dict(v, "truth"))


@pytest.mark.slow
@given(truths)
def test_unflatten_undoes_flatten(truth):
    names, row = flatten(truth)
    assert len(set(names)) == len(row)
    again, rows = flatten(unflatten(truth, np.array([row, row])), (2,))
    assert again == names
    np.testing.assert_equal(rows[1], row)


@pytest.mark.slow
@given(truths)
def test_values_survive_being_stored(truth):
    stored = decode(encode(truth))
    np.testing.assert_equal(flatten(stored), flatten(truth))
    assert fingerprint(stored) == fingerprint(dict(reversed(truth.items())))


def test_names_are_stans():
    truth = {"m": [[1, 2]], "b": [0.5], "z": 1j, "t": [(1, [2, 3])], "e": np.empty((2, 0))}
    names, row = flatten(tidy_dict(truth, "truth"))
    assert dict(zip(names, row, strict=True)) == {
        **{"m[1,1]": 1, "m[1,2]": 2, "b[1]": 0.5, "z.real": 0, "z.imag": 1},
        **{"t[1].1": 1, "t[1].2[1]": 2, "t[1].2[2]": 3},
    }


def test_matching_is_by_name_and_index():
    wanted = flatten({"m": np.zeros((2, 2)), "a": 0.0})[0]
    available = ("a", "other", "m[1,1]", "m[2,1]", "m[1,2]", "m[2,2]")
    assert match(("m", "a"), wanted, available).tolist() == [2, 4, 3, 5, 0]


@pytest.mark.parametrize(
    ("truth", "message"),
    [
        ({"m": np.zeros((3, 2))}, r"shape \(3, 2\) in truth, but shape \(2, 3\) in the fit"),
        ({"beta": 1.0}, r"shape \(\) in truth, but shape \(1,\) in the fit"),
        ({"beta": np.empty(0)}, r"no elements in truth, but shape \(1,\)"),
        ({"betta": np.zeros(1)}, "Did you mean 'beta'. Available: m, beta"),
    ],
)
def test_a_mismatch_shows_both_sides(truth, message):
    available = flatten({"m": np.zeros((2, 3)), "beta": np.zeros(1)})[0]
    with pytest.raises(UserError, match=message):
        match(tuple(truth), flatten(truth)[0], available)


@pytest.mark.parametrize(
    ("values", "message"),
    [({"y": [[1], [1, 2]]}, "ragged"), ({"y": "1"}, "must hold numbers"), ({"=1+1": 1}, "letter")],
)
def test_values_that_stan_cannot_hold_are_refused(values, message):
    with pytest.raises(UserError, match=message):
        tidy_dict(values, "data")
