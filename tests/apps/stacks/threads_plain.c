/* The same program without optimisation, where every frame hangs on the frame pointer. */
#include "tests/apps/stacks/threads.c" /* NOLINT(bugprone-suspicious-include) */
