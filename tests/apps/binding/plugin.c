#include "tests/apps/binding/ask.h"

void run(void);

void run(void)
{
	ask("plugin");
}

static __attribute__((constructor)) void start(void)
{
	ask("constructor");
}
