/* Writing a job's results into its folder, so that whatever is there at any moment can be read. */
#pragma once

#include "fs/cli/common/cli.h"
#include "lib/archive/archive.h"
#include "lib/archive/parts.h"
#include "lib/client/channel.h"

/* Each returns 0, or -errno with the reason. */

struct archive_sink {
	int (*take)(void *context,
		    const struct frame *frame); /* its kind is an enum archive_file */
	void *context;
	struct node_list *nodes; /* is filled before that file is taken */
};

/* Sends a request to save, and passes its answer on. */
int fetch_archive(const struct daemon_place *place, const char *const *words,
		  struct archive_sink sink, struct failure *why);

/* Passes on `error`, which may be 0. */
int cannot_write(const char *folder, int error, struct failure *why);

/* The session may be removed next, so all must be on the disk. It gives no reason. */
int flush_file(int fd);

/* Replaces an earlier save in `folder`. `pulse`, which may be NULL, is called as it goes. */
int save_job(const struct invocation *invocation, enum save_scope scope, const char *folder,
	     void (*pulse)(void), struct failure *why);

/* Where the archive and a host's part go, in a job's folder of results. The caller frees them. */
char *archive_folder(const char *results);
char *part_folder(const char *results, const char *host);

/* Readers see the old content or the new. */
int put_file(const char *folder, const char *name, const struct buffer *content,
	     struct failure *why);

/* Copies a file of the session to NAME.txt, unless it is empty. */
int put_text(const struct invocation *invocation, const char *file, const char *results,
	     struct failure *why);

/* Makes way for a new archive in `results`, by removing an earlier one and its texts. */
int clear_results(const char *results, struct failure *why);

/* Refuses what clear_results would, and removes nothing. */
int check_results(const char *results, struct failure *why);
