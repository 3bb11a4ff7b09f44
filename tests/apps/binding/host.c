/*
 * host [HOW LIBRARY]...: opens each library, as HOW says, and asks for the function everywhere.
 * HOW holds any of the words global, lazy, deep, namespace, silent and close.
 */
#include <stdlib.h>

#include "tests/apps/binding/ask.h"

static void use(const char *how, const char *path)
{
	const int mode = (strstr(how, "lazy") ? RTLD_LAZY : RTLD_NOW) |
			 (strstr(how, "global") ? RTLD_GLOBAL : 0) |
			 (strstr(how, "deep") ? RTLD_DEEPBIND : 0);
	void *library =
		strstr(how, "namespace") ? dlmopen(LM_ID_NEWLM, path, mode) : dlopen(path, mode);

	if (!library) {
		puts(dlerror());
		exit(EXIT_FAILURE);
	}
	if (strstr(how, "silent"))
		return;

	void (*const run)(void) = dlsym(library, "run");

	tell("host", "handle", dlsym(library, NAME));
	if (run)
		run();
	if (strstr(how, "close"))
		dlclose(library);
	ask("host");
}

int main(int argc, char **argv)
{
	ask("host");
	for (int i = 1; i + 1 < argc; i += 2)
		use(argv[i], argv[i + 1]);
	return EXIT_SUCCESS;
}
