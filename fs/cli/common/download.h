/* Exporting into a folder of the user's. Each returns the exit status, having said what is wrong.
 */
#pragma once

#include "fs/cli/common/cli.h"

#define DEFAULT_FORMAT "perfetto"
#define DEFAULT_OUTPUT "gputrace-output"

/* `format_list` is a comma list; `window` is the rest of the `export` command, or "". */
int export_to_folder(const struct invocation *invocation, const char *format_list,
		     const char *window, const char *folder);

/* Makes the folder, and refuses a list or a folder that export_to_folder would refuse. */
int export_check(const struct invocation *invocation, const char *format_list, const char *folder);
