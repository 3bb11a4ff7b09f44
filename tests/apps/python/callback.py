"""Waits in Python code that the C library has called, twice over."""

import ctypes
import os

libc = ctypes.CDLL(None)
COMPARISON = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)


def search(compare):
    libc.bsearch(b"a", b"b", ctypes.c_size_t(1), ctypes.c_size_t(1), COMPARISON(compare))


def wait():
    os.write(1, b"waiting\n") and os.read(0, 1)
    os._exit(0)


def inner(*_):
    return next(wait() for _ in [1])


def outer(*_):
    return search(inner)


ctypes.CDLL("libgputrace-agent.so").gputrace_agent_mark(b"joins the session")
search(outer)
