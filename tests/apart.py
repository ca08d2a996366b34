"""Run tests in a second process. One that has used JAX must never fork, as other tests do."""

import functools
import multiprocessing
import os
import runpy
import sys
import traceback

import pytest

from sbcflow.core import usercode


def _serve(connection):
    os.environ["OMP_NUM_THREADS"] = "1"  # as in a job
    load, path = functools.cache(runpy.run_path), list(sys.path)
    while True:
        file, name, arguments = connection.recv()
        try:
            load(file)[name](**arguments)
        except (Exception, pytest.fail.Exception):
            connection.send(traceback.format_exc())
        else:
            connection.send("")
        sys.path[:] = path
        usercode._module_folders.clear()


@functools.cache
def _connection():
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    context.Process(target=_serve, args=[theirs], daemon=True).start()
    theirs.close()
    return ours


def run_apart(test):
    arguments = {name: test.funcargs[name] for name in test._fixtureinfo.argnames}
    _connection().send((str(test.path), test.originalname, arguments))
    try:
        failure = _connection().recv()
    except EOFError:
        _connection.cache_clear()
        failure = "The test's process crashed."
    if failure:
        pytest.fail(failure, pytrace=False)
