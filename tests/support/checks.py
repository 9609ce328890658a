"""Assertions that cover every instruction set and thread count."""

import ctypes
import itertools
import mmap

import numpy as np

import luci_interp as li
from tests.support import oracle

_PROT_NONE = 0


def assert_same(got, expected, atol=0, rtol=0, where=""):
    """Compare lists of arrays. Tolerances apply to floats only; a plain list fits any dtype."""
    if isinstance(expected, np.ndarray):
        expected = [expected]
    assert len(got) == len(expected), where
    for index, (found, wanted) in enumerate(zip(got, expected, strict=True)):
        message = f"output {index} {where}"
        if not hasattr(wanted, "dtype"):
            wanted = np.array(wanted, found.dtype)
        assert (found.dtype, found.shape) == (wanted.dtype, wanted.shape), message
        if found.dtype.kind == "f":
            np.testing.assert_allclose(found, wanted, atol=atol, rtol=rtol, err_msg=message)
        else:
            np.testing.assert_array_equal(found, wanted, err_msg=message)


def assert_outputs(model, inputs, expected, atol=0, rtol=0, **interpreter_options):
    for isa, threads in itertools.product(li.available_isas(), (1, 2)):
        interpreter = li.Interpreter(model, isa=isa, threads=threads, **interpreter_options)
        assert_same(interpreter.run(inputs), expected, atol, rtol, f"on {isa}, {threads} threads")


def assert_matches_oracle(model, inputs, atol=0, rtol=0):
    assert_outputs(model, inputs, oracle.run(model, inputs), atol, rtol)


def guarded(array):
    """A copy of `array` that ends where an unreadable page starts."""
    array = np.asarray(array)
    size = -(-array.nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, size + mmap.PAGESIZE), np.uint8)
    guard = ctypes.c_void_p(memory.ctypes.data + size)
    assert ctypes.CDLL(None).mprotect(guard, ctypes.c_size_t(mmap.PAGESIZE), _PROT_NONE) == 0
    copy = memory[size - array.nbytes : size].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def misaligned(array):
    """A copy of `array` at an odd address."""
    copy = np.empty(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy
