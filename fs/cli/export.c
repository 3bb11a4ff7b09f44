/* `gputrace export`. */
#include "fs/cli/common/download.h"
#include "fs/cli/verbs.h"

/* The window's options count up from this, in the order of their table. */
#define WINDOW_OPTION '0'

int verb_export(struct invocation *invocation)
{
	static const struct option options[] = {
		{"from", required_argument, NULL, WINDOW_OPTION},
		{"to", required_argument, NULL, WINDOW_OPTION + 1},
		{"last", required_argument, NULL, WINDOW_OPTION + 2},
		{"ranks", required_argument, NULL, WINDOW_OPTION + 3},
		{"format", required_argument, NULL, 'F'},
		{"output", required_argument, NULL, 'o'},
		{0}};
	const char *formats = DEFAULT_FORMAT, *folder = DEFAULT_OUTPUT;
	SCOPED_BUFFER window = {0};

	for (int option; (option = cli_option(invocation, "F:o:", options)) != -1;) {
		if (option == 'F' || option == 'o')
			*(option == 'F' ? &formats : &folder) = optarg;
		else
			buffer_printf(&window, " %s %s", options[option - WINDOW_OPTION].name,
				      optarg);
	}
	for (int i = 0; i < invocation->argc; i++)
		buffer_printf(&window, " %s", invocation->argv[i]);

	return export_to_folder(invocation, formats, buffer_text(&window), folder);
}
