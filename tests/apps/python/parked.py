"""Parks a thread in each kind of frame, and prints what Python itself says of their stacks.

parked.py [fork]: with `fork`, all this happens in the child of a thread.
"""

import os
import sys
import threading
import time
import traceback

forever = threading.Lock()
forever.acquire()
arrived = set()


def park():
    arrived.add(threading.get_ident()) or forever.acquire()


def generators():
    def inner():
        yield park()

    def outer():
        yield from inner()

    return [item
            for item in outer()]


def coroutines():
    async def inner():
        park()

    async def outer():
        await inner()

    outer().send(None)


def through_native_code():
    sorted([1, 2], key=lambda _: next(map(lambda _: park(), [1])))


def constructor():
    class Thing:
        def __init__(self, is_last):
            if is_last:
                park()

    for number in range(100):  # so often that the call is specialised
        Thing(number == 99)


def destructor():
    class Thing:
        def __del__(self):
            park()

    def leave():
        thing = Thing()
        return bool(thing)

    leave()


def handler():
    try:
        raise ValueError
    except ValueError:
        park()


def run(source, file):
    exec(compile(source, file, "exec"), {"park": park})


def names():
    run("def é():\n 関数()\ndef 関数():\n \U00020000()\ndef \U00020000():\n park()\né()",
        '/tmp/größe "1"\n\U0001f40d.py')


def subclass_of_str():
    class Name(str):
        pass

    code = compile("park()", "", "exec").replace(co_filename=Name("/tmp/näme.py"))
    exec(code, {"park": park})


def long_steps():
    """Lines that jump far in both directions, and a line of many instructions."""
    run("x = 0\n" + "\n" * 5000 + "x = [" + "x, " * 400 + "]\n"
        + "max(" + "\n" * 700 + "[x],\nkey=lambda _: park())", "<steps>")


def installed():
    run("park()", "/opt/env/lib/python3.1/site-packages/installed.py")


def deep(depth=700):
    return deep(depth - 1) if depth else park()


def frames_of(frame):
    return [[getattr(frame.f_code, "co_qualname", frame.f_code.co_name),
             frame.f_code.co_filename, line]
            for frame, line in traceback.walk_stack(frame)]


def main():
    threads = [threading.Thread(target=case, name=case.__name__, daemon=True) for case in (
        generators, coroutines, through_native_code, constructor, destructor, handler, names,
        subclass_of_str, long_steps, installed, deep)]
    for thread in threads:
        thread.start()
    while len(arrived) < len(threads):
        time.sleep(0.01)
    frames = sys._current_frames()
    stacks = {thread.name: [thread.native_id, frames_of(frames[thread.ident])]
              for thread in threads}

    def tell(frame):
        stacks["main"] = [os.getpid(), frames_of(frame)]
        return ascii(stacks).encode() + b"\n"

    os.write(1, tell(sys._getframe())) and os.read(0, 1)
    os._exit(0)


def fork():
    if os.fork() == 0:
        main()
    os.wait()


if sys.argv[1:] == ["fork"]:
    threading.Thread(target=fork).start()
else:
    main()
