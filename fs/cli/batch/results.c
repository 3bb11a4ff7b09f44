#include "fs/cli/batch/results.h"

#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

#include "fs/cli/batch/saving.h"
#include "fs/cli/verbs.h"
#include "lib/abi/clock.h"
#include "lib/base/io.h"

#define PARTS_PATIENCE_NS (15 * NS_PER_S)
#define LOOK_MS 100

static int put_unknown(const char *results, const char *reason, struct failure *why)
{
	SCOPED_BUFFER text = {0};

	buffer_printf(&text, "unknown: %s\n", reason);
	return put_file(results, "why.txt", &text, why);
}

int results_write_placeholder(const char *results, struct failure *why)
{
	return put_unknown(
		results,
		"the job still runs, or its end left no time for this. See alerts.txt, or "
		"`gputrace open` the archive and read `why`.",
		why);
}

int results_write_texts(const struct invocation *invocation, const char *results)
{
	struct failure why, reason;

	if (put_text(invocation, "alerts", results, &why) ||
	    put_text(invocation, "postmortem", results, &why) ||
	    (put_text(invocation, "why", results, &reason) &&
	     put_unknown(results, reason.text, &why)))
		return cli_fail("%s", why.text);
	return EXIT_SUCCESS;
}

int results_open(const struct invocation *invocation, const char *results, struct invocation *copy)
{
	static char name[LIMIT_SESSION_NAME + 1];
	SCOPED char *folder = archive_folder(results);
	struct failure why;

	snprintf(name, sizeof(name), "%.40s.archive-%d", invocation->session, getpid());
	*copy = *invocation;
	copy->session = name;
	open_archives(copy, &folder, 1);
	/* A damaged one is opened too. */
	return cli_ask(copy, "cat", "status", NULL, &why) ? EXIT_FAILURE : EXIT_SUCCESS;
}

static bool are_parts_finished(const char *results)
{
	SCOPED char *folder = archive_folder(results);
	struct listing listing = {0};
	bool are_finished = true;

	list_folder(AT_FDCWD, folder, &listing);
	for (size_t i = 0; i < listing.count && are_finished; i++) {
		SCOPED char *path = must_format("%s/%s/%s", folder, listing.names[i],
						archive_file_names[ARCHIVE_MANIFEST]);
		SCOPED_BUFFER manifest = {0};

		are_finished = strncmp(listing.names[i], PART_PREFIX, strlen(PART_PREFIX)) != 0 ||
			       (!read_file(AT_FDCWD, path, MIB, &manifest) &&
				!status_number(buffer_text(&manifest), MANIFEST_UNFINISHED));
	}
	listing_free(&listing);
	return are_finished;
}

int results_from_late_parts(const struct invocation *invocation, const char *results)
{
	struct invocation opened;
	struct failure why;

	for (const int64_t began_ns = monotonic_ns();
	     !are_parts_finished(results) && monotonic_ns() - began_ns < PARTS_PATIENCE_NS;)
		poll(NULL, 0, LOOK_MS);
	if (results_open(invocation, results, &opened))
		return EXIT_FAILURE;

	const int status = results_write_texts(&opened, results);

	cli_ask(&opened, "rm", NULL, NULL, &why);
	return status;
}
