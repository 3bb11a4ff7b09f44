#include "fs/daemon/control/exports.h"

#include <errno.h>
#include <fcntl.h>
#include <semaphore.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "fs/daemon/session/settings.h"
#include "lib/abi/clock.h"
#include "lib/base/io.h"
#include "lib/base/memory.h"
#include "lib/export/export.h"
#include "lib/export/results.h"

#define EXPORTS_AT_ONCE 4
#define EXPORT_NICENESS 10
#define TURN_POLL_NS (100 * NS_PER_MS)

struct export_job {
	struct session *session;
	const struct caller *caller;
	const struct export_request *request;
	struct task task;
	struct failure *why;
	int error;
};

static sem_t turns;
/* Keeps two exports' results from being mixed. No other lock is taken under it. */
static pthread_mutex_t publish_lock = PTHREAD_MUTEX_INITIALIZER;

__attribute__((constructor)) static void make_turns(void)
{
	sem_init(&turns, 0, EXPORTS_AT_ONCE);
}

static bool is_still_wanted(const void *context, int thousandths)
{
	const struct export_job *job = context;
	const struct caller *caller = job->caller;

	return !settings_values(job->session->settings)->is_removed &&
	       (!caller->progress || caller->progress(caller, thousandths));
}

static bool take_turn(const struct export_job *job)
{
	while (is_still_wanted(job, 0)) {
		const struct timespec until = timespec_of(clock_ns(CLOCK_REALTIME) + TURN_POLL_NS);

		if (!sem_timedwait(&turns, &until))
			return true;
	}
	return false;
}

/* It has a thread of its own because a thread that gives up its priority cannot take it back. */
static void *export_gently(void *context)
{
	struct export_job *job = context;

	setpriority(PRIO_PROCESS, (id_t)gettid(), EXPORT_NICENESS);
	job->error = export_store(&job->task, job->request, job->why);
	return NULL;
}

static int fill_draft(struct export_job *job)
{
	pthread_t thread;

	if (!take_turn(job))
		return FAIL(job->why, ECANCELED, "the export was cancelled");

	const int error = pthread_create(&thread, NULL, export_gently, job);

	if (!error)
		pthread_join(thread, NULL);
	sem_post(&turns);
	return error ? FAIL(job->why, error, "cannot start the export: %s", strerror(error))
		     : job->error;
}

static int send_to_caller(const void *context, const void *bytes, size_t size)
{
	const struct caller *caller = context;

	return caller->deliver(caller, bytes, size);
}

static int hand_over(const struct export_job *job, const char *folder)
{
	const uint32_t formats = job->request->formats;
	const char *draft = job->task.folder;
	int error = 0;

	/* From the draft, since another export may replace what has been published. */
	if (job->caller->deliver)
		error = results_send(draft, formats,
				     (struct results_sink){send_to_caller, job->caller});
	if (error)
		return FAIL(job->why, -error, "cannot send the export: %s", strerror(-error));
	pthread_mutex_lock(&publish_lock);
	error = results_publish(draft, folder, formats);
	pthread_mutex_unlock(&publish_lock);
	return error ? FAIL(job->why, -error, "cannot put the export in place: %s",
			    strerror(-error))
		     : 0;
}

int exports_run(struct session *session, const struct caller *caller,
		const struct export_request *request, struct failure *why)
{
	char *folder = must_format("%s/%s", session->path, EXPORT_FOLDER);
	char *draft = must_format("%s/.draft-XXXXXX", folder);
	struct export_job job = {session, caller, request, .why = why};
	int error;

	job.task = (struct task){.store = session->store,
				 .session = session->name,
				 .folder = draft,
				 .epoch_ns = session->epoch.wall_ns,
				 .progress = is_still_wanted,
				 .context = &job};
	if ((mkdir(folder, 0700) && errno != EEXIST) || !mkdtemp(draft)) {
		error = FAIL(why, errno, "cannot write in %s: %s", folder, strerror(errno));
	} else {
		error = fill_draft(&job);
		if (!error)
			error = hand_over(&job, folder);
		remove_tree(AT_FDCWD, draft);
	}
	free(draft);
	free(folder);
	return error;
}

void exports_remove_drafts(const struct session *session)
{
	char *folder = must_format("%s/%s", session->path, EXPORT_FOLDER);
	struct listing listing;

	list_folder(AT_FDCWD, folder, &listing);
	for (size_t i = 0; i < listing.count; i++) {
		char *path = must_format("%s/%s", folder, listing.names[i]);

		if (listing.names[i][0] == '.')
			remove_tree(AT_FDCWD, path);
		free(path);
	}
	listing_free(&listing);
	free(folder);
}
