"""stanli's C interface, which has the methods and settings that its Python package lacks.

The structures and signatures are those of version 2 of `runtime/include/stanli/capi.h`.
"""

import ctypes
from ctypes import c_char_p, c_double, c_int, c_int64, c_size_t, c_uint32, c_void_p
from functools import cache
from typing import Any, ClassVar

import stanli

from sbcflow.core.errors import EngineFailed

_ABI_VERSION = 2
Log = ctypes.CFUNCTYPE(None, c_int, c_char_p, c_void_p)
Poll = ctypes.CFUNCTYPE(c_int, c_void_p)


def _fields(*groups: tuple[Any, str]) -> list[tuple[str, Any]]:
    return [(name, kind) for kind, names in groups for name in names.split()]


class Options(ctypes.Structure):
    """Each kind of options starts from CmdStan's defaults. A value of None keeps the default."""

    kind: ClassVar[str]

    def __init__(self, **values: Any) -> None:
        getattr(library(), f"stanli_{self.kind}_opts_init")(ctypes.byref(self))
        for name, value in values.items():
            getattr(type(self), name)  # a name that is no field would otherwise pass in silence
            if value is not None:
                setattr(self, name, value)


_SEED = (c_uint32, "seed")
_TOLERANCES = (c_double, "init_alpha tol_obj tol_rel_obj tol_grad tol_rel_grad tol_param")
_START = ((c_double, "init_radius"), (c_void_p, "init"))


class ModelOptions(Options):
    kind = "model"
    _fields_ = _fields(_SEED, (c_int, "threads_per_chain fast_math"))


class SampleOptions(Options):
    kind = "sample"
    _fields_ = _fields(
        _SEED,
        (c_int, "chains chain_id warmup samples thin"),
        (c_double, "delta"),
        (c_int, "max_depth save_warmup"),
        *_START,
        (c_int, "num_threads"),
    )


class MetricOptions(Options):
    kind = "metric"
    _fields_ = _fields(
        (c_int, "metric"),
        (c_void_p, "inv_metric"),
        (c_double, "step_size"),
        (c_int, "adapt_engaged"),
        (c_void_p, "adapted_step_size adapted_inv_metric"),
    )


class ChainReport(ctypes.Structure):
    _fields_ = _fields(
        (c_double, "warmup_seconds sampling_seconds"), (c_int64, "n_divergent n_max_treedepth")
    )


class VariationalOptions(Options):
    kind = "variational"
    _fields_ = _fields(
        _SEED,
        (c_int, "chain_id algorithm iter grad_samples elbo_samples"),
        (c_double, "eta"),
        (c_int, "adapt_engaged adapt_iter"),
        (c_double, "tol_rel_obj"),
        (c_int, "eval_elbo output_samples"),
        *_START,
    )


class OptimizeOptions(Options):
    kind = "optimize"
    _fields_ = _fields(
        _SEED, (c_int, "chain_id iter jacobian"), _TOLERANCES, (c_int, "history_size"), *_START
    )


class LaplaceOptions(Options):
    kind = "laplace"
    _fields_ = _fields(_SEED, (c_int, "draws jacobian calculate_lp refresh"))


class PathfinderOptions(Options):
    kind = "pathfinder"
    _fields_ = _fields(
        _SEED,
        (c_int, "chain_id num_paths num_draws num_psis_draws num_elbo_draws max_lbfgs_iters"),
        (c_int, "history_size"),
        _TOLERANCES,
        *_START,
        (c_int, "psis_resample calculate_lp refresh"),
    )


class FixedParamOptions(Options):
    kind = "fixed_param"
    _fields_ = _fields(_SEED, (c_int, "chains chain_id samples thin"), *_START, (c_int, "refresh"))


_ERROR = (c_char_p, c_size_t)
_WATCHED = (Poll, c_void_p, c_void_p)  # the function, its argument, and whether it ended the run
_SERVICE = (Log, c_void_p, *_WATCHED, *_ERROR)


def _pointers(count: int) -> list[Any]:
    return [c_void_p] * count


# For each function, the type of its result and then those of its arguments.
_SIGNATURES: dict[str, list[Any]] = {
    "model_new_with_opts": [c_void_p, c_char_p, c_char_p, c_void_p, *_ERROR],
    "model_free": [None, c_void_p],
    "warnings": [c_char_p, c_void_p],
    "transformed_data_rng": [c_int, c_void_p],
    "n_unconstrained": [c_int64, c_void_p],
    "n_constrained": [c_int64, c_void_p],
    "constrained_name": [c_char_p, c_void_p, c_int64],
    "wa_n_columns": [c_int64, c_void_p],
    "wa_column_name": [c_char_p, c_void_p, c_int64],
    "grad": [c_int, *_pointers(4)],
    "constrain": [c_int, *_pointers(3)],
    "unconstrain_inits": [c_int, c_void_p, c_char_p, c_void_p, *_ERROR],
    "optimize": [c_int, *_pointers(5), *_ERROR],
    "fixed_param": [c_int, *_pointers(4), *_SERVICE],
    "variational": [c_int, *_pointers(6), *_SERVICE],
    "laplace_sample": [c_int, *_pointers(6), *_SERVICE],
    "pathfinder": [c_int, *_pointers(7), *_SERVICE],
    "sample_multi_metric": [
        c_int,
        *_pointers(3),
        c_int,
        *_pointers(5),
        *_WATCHED,
        c_void_p,
        *_ERROR,
    ],
}


@cache
def library() -> ctypes.CDLL:
    """Open the library. With other layouts it would misread settings in silence, and is refused."""
    opened = ctypes.CDLL(str(stanli._runtime_lib_path()))
    if (version := opened.stanli_abi_version()) != _ABI_VERSION:
        raise EngineFailed(f"its C interface has version {version}, not {_ABI_VERSION}")
    for name, (result, *arguments) in _SIGNATURES.items():
        function = getattr(opened, f"stanli_{name}")
        function.restype, function.argtypes = result, arguments
    return opened
