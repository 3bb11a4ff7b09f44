/* Builds with another LINE differ in nothing else. */
#include <gputrace.h>

#ifndef LINE
#define LINE 1
#endif

__attribute__((visibility("default"))) int work(const char *name);

int work(const char *name)
{
#line LINE
	gputrace_mark(name);
	return 0;
}
