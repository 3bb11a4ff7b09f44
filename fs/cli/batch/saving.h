/* Writing a job's results into its folder, so that whatever is there at any moment can be read. */
#pragma once

#include "fs/cli/common/cli.h"
#include "lib/archive/parts.h"

/* Each returns 0, or -errno with the reason. */

/* Replaces an earlier save in `folder`. `pulse`, which may be NULL, is called as it goes. */
int save_job(const struct invocation *invocation, enum save_scope scope, const char *folder,
	     void (*pulse)(void), struct failure *why);

/* Where a host's part goes, in a job's folder of results. The caller frees it. */
char *part_folder(const char *results, const char *host);

/* Readers see the old content or the new. */
int put_file(const char *folder, const char *name, const struct buffer *content,
	     struct failure *why);

/* Copies a file of the session to NAME.txt, unless it is empty. */
int put_text(const struct invocation *invocation, const char *file, const char *results,
	     struct failure *why);

/* Makes way for a new archive in `results`, by removing an earlier one and its texts. */
int clear_results(const char *results, struct failure *why);
