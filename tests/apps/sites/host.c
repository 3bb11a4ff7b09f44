/* Obeys `load PATH`, `call NAME` and `unload`, and answers with where the plugin's function is. */
#include <dlfcn.h>
#include <err.h>
#include <stdio.h>
#include <string.h>

int main(void)
{
	int (*work)(const char *name) = NULL;
	void *plugin = NULL;

	for (char line[4096]; fgets(line, sizeof(line), stdin);) {
		const char *order = strtok(line, " \n") ?: "", *word = strtok(NULL, "\n");

		if (!strcmp(order, "load")) {
			if (!(plugin = dlopen(word, RTLD_NOW)))
				errx(1, "%s", dlerror());
			work = dlsym(plugin, "work");
		} else if (!strcmp(order, "call") && work) {
			work(word);
		} else if (plugin) {
			dlclose(plugin);
		}
		printf("at %p\n", (void *)work);
		fflush(stdout);
	}
	return 0;
}
