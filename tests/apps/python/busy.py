"""Calls and returns as fast as it can. A frame's name tells which caller and line it must have.

busy.py calls: `a` calls `aa`, and so on. busy.py code: the same, in code that is made and freed.
busy.py threads: the same, in threads that come and go.
"""

import sys
import threading


def aaa():
    pass


def aab():
    yield


def bba():
    pass


def aa():
    aaa()
    list(aab())


def bb():
    bba()


def a():
    aa()


def b():
    bb()


def calls():
    a()
    b()


def code(count=[0]):
    count[0] += 1
    name = f"made{count[0] % 9 + 1}"
    space = {}
    exec(compile("\n" * (count[0] % 9) + f"def {name}(): sum(range(3000))", name, "exec"), space)
    space.pop(name)()


def threads():
    thread = threading.Thread(target=calls)
    thread.start()
    thread.join()


work = globals()[sys.argv[1]]
print("busy", flush=True)
while True:
    work()
