#include "fs/daemon/control/exports.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "fs/daemon/control/tasks.h"
#include "lib/base/io.h"
#include "lib/base/memory.h"
#include "lib/export/export.h"
#include "lib/export/results.h"

/* Keeps two exports' results from being mixed. No other lock is taken under it. */
static pthread_mutex_t publish_lock = PTHREAD_MUTEX_INITIALIZER;

struct commission {
	const struct export_request *request;
	struct briefing briefing;
};

static int fill_draft(struct task *task, void *context, struct failure *why)
{
	const struct commission *commission = context;

	return export_store(task, commission->request, &commission->briefing, why);
}

static int send_to_caller(const void *context, const void *bytes, size_t size)
{
	const struct caller *caller = context;

	return caller->deliver(caller, bytes, size);
}

static int hand_over(const struct caller *caller, const char *draft, const char *folder,
		     uint32_t formats, struct failure *why)
{
	int error = 0;

	/* From the draft, since another export may replace what has been published. */
	if (caller->deliver)
		error = results_send(draft, formats, (struct results_sink){send_to_caller, caller});
	if (error)
		return FAIL(why, -error, "cannot send the export: %s", strerror(-error));
	pthread_mutex_lock(&publish_lock);
	error = results_publish(draft, folder, formats);
	pthread_mutex_unlock(&publish_lock);
	return error ? FAIL(why, -error, "cannot put the export in place: %s", strerror(-error))
		     : 0;
}

int exports_run(struct session *session, const struct caller *caller,
		const struct export_request *request, struct failure *why)
{
	SCOPED char *folder = must_format("%s/%s", session->path, EXPORT_FOLDER);
	SCOPED char *draft = must_format("%s/.draft-XXXXXX", folder);
	struct commission commission = {.request = request};
	const struct task_order order = {session,
					 caller,
					 TASK_EXPORT,
					 "the export",
					 draft,
					 .work = fill_draft,
					 .context = &commission};
	int error = 0;

	if ((mkdir(folder, 0700) && errno != EEXIST) || !mkdtemp(draft)) {
		error = FAIL(why, errno, "cannot write in %s: %s", folder, strerror(errno));
	} else {
		if (export_is_briefed(request->formats))
			error = session->brief(session, caller, request->formats,
					       &commission.briefing, why);
		error = error ?: task_run(&order, why);
		briefing_free(&commission.briefing);
		if (!error)
			error = hand_over(caller, draft, folder, request->formats, why);
		remove_tree(AT_FDCWD, draft);
	}
	return error;
}

void exports_remove_drafts(const struct session *session)
{
	SCOPED char *folder = must_format("%s/%s", session->path, EXPORT_FOLDER);
	struct listing listing;

	list_folder(AT_FDCWD, folder, &listing);
	for (size_t i = 0; i < listing.count; i++) {
		SCOPED char *path = must_format("%s/%s", folder, listing.names[i]);

		if (listing.names[i][0] == '.')
			remove_tree(AT_FDCWD, path);
	}
	listing_free(&listing);
}
