"""The same work before, under and after JAX's profiler, which reaches CUPTI by dlopen.

It prints how many kernels that profiler saw.
"""

import glob
import time

import jax

STEPS = 20
RESUMING_S = 1.0  # gputrace takes CUPTI back well within this


def before_profiler(values: jax.Array) -> jax.Array:
    return jax.numpy.sin(values)


def after_profiler(values: jax.Array) -> jax.Array:
    return jax.numpy.cos(values)


def main() -> None:
    values = jax.numpy.ones(1 << 20)
    before, after = jax.jit(before_profiler), jax.jit(after_profiler)
    jax.block_until_ready([before(values) for _ in range(STEPS)])
    with jax.profiler.trace("jax"):
        jax.block_until_ready([before(values) for _ in range(STEPS)])
    time.sleep(RESUMING_S)
    jax.block_until_ready([after(values) for _ in range(STEPS)])
    profile = jax.profiler.ProfileData.from_file(max(glob.glob("jax/**/*.pb", recursive=True)))
    print(sum("sine" in event.name for plane in profile.planes if "GPU" in plane.name
              for line in plane.lines if "Stream" in line.name for event in line.events))


main()
