/*
 * The size of events.zst takes a pass over all events. `zstdcat` and `ls -l` should not wait for
 * that, but `tar` and its like copy only as many bytes as `stat` gave, and say nothing. All send
 * the same request before they open the file, so only a program's name tells them apart. A program
 * that is not known here waits: a wrong guess then costs time, and not data. A report can take
 * far longer, so its size is made only for a program that is known to copy, or has begun to.
 */
#include "fs/daemon/files/sizes.h"

#include <errno.h>

#include "fs/daemon/cluster/nodes.h"
#include "fs/daemon/cluster/view.h"
#include "fs/daemon/files/content.h"
#include "fs/daemon/ingest/collector.h"
#include "fs/daemon/ingest/processes.h"
#include "fs/daemon/session/access.h"
#include "fs/daemon/session/pid.h"
#include "fs/daemon/session/settings.h"
#include "lib/base/memory.h"
#include "lib/reports/gist.h"

static const char *const streamers[] = {"cat", "zstdcat", "zstd", "unzstd", "head", "dd", NULL};
static const char *const listers[] = {"ls", NULL};
static const char *const archivers[] = {"tar", "gtar", "bsdtar", NULL};
static const char *const copiers[] = {"rsync", "cp",   "scp", "sftp-server", "zip", "7z",
				      "7za",   "cpio", "pax", "rclone",	     NULL};

/* The latest readers, each at its id modulo the length. */
static _Atomic pid_t readers[1021];

void sizes_note_reader(pid_t thread)
{
	readers[(size_t)thread % COUNT_OF(readers)] = thread;
}

/* Fetching loads the job's network, so one who only looks at the files must not cause it. */
static bool may_fetch(pid_t thread)
{
	return readers[(size_t)thread % COUNT_OF(readers)] == thread ||
	       pid_is_named(thread, archivers);
}

static bool is_copying(pid_t thread)
{
	return !pid_is_named(thread, streamers) &&
	       (may_fetch(thread) || pid_is_named(thread, copiers));
}

/* Whether `stacks` would have to read any process. */
static bool may_have_processes(struct session *session)
{
	collector_lock_drained(session->collector);

	const bool has_running = processes_glance(session->processes).has_running;

	pthread_mutex_unlock(&session->lock);
	return has_running || nodes_survey(session->nodes).are_asked;
}

/* As `ls -l` shows it: with the gist that is kept, if there is one. */
static int64_t size_with_kept_gist(const struct place *place)
{
	SCOPED_BUFFER gist = {0}, text = {0};

	report_kept_gist(place->session, &gist);
	file_render(place->file, place->session, place->rank, gist_in(&gist), &text);
	return (int64_t)text.size;
}

int64_t size_for_stat(const struct place *place, const struct caller *caller)
{
	struct session *session = place->session;
	const bool is_events = place_is(place, FILE_EVENTS);
	const bool records = settings_values(session->settings)->state == SESSION_RECORDING;
	struct content *content;
	struct failure why;

	/* A size would be stale at once; but `tail -f` needs that of a file which only grows. */
	if ((records && !place->file->grows) || place_is(place, FILE_FOLLOW) ||
	    access_check(session->access, caller, RIGHT_READ, &why))
		return 0;
	if (place_is(place, FILE_STACKS) && may_have_processes(session))
		return 0;
	if (place_is_report(place) && !is_copying(caller->pid)) {
		const struct report report = place_report(place);

		return is_events ? 0 : (int64_t)report_known_size(session, &report);
	}
	if (place->file->has_gist && !is_copying(caller->pid) &&
	    (pid_is_named(caller->pid, listers) || nodes_survey(session->nodes).are_asked))
		return size_with_kept_gist(place);
	if (is_events && !place->window.kind &&
	    (pid_is_named(caller->pid, streamers) ||
	     (!may_fetch(caller->pid) && nodes_hold_events(session->nodes))))
		return 0;

	const int error = content_open(&content, place, caller, &why);

	/* It is for the open to say that a report cannot be made. */
	if (error)
		return place_is_report(place) && error != -ECANCELED ? 0 : error;

	const int64_t size = is_events && pid_is_named(caller->pid, listers)
				     ? content_size_if_quick(content)
				     : content_size(content, caller);

	content_close(content);
	return size == -EAGAIN ? 0 : size;
}
