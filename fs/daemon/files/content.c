#include "fs/daemon/files/content.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "fs/daemon/cluster/nodes.h"
#include "fs/daemon/cluster/stacks.h"
#include "fs/daemon/control/tasks.h"
#include "fs/daemon/files/lifetime.h"
#include "fs/daemon/files/sweep/sweeps.h"
#include "fs/daemon/ingest/stacks/sampler.h"
#include "fs/daemon/session/access.h"
#include "fs/daemon/session/log.h"
#include "fs/daemon/session/quota.h"
#include "fs/daemon/watch/watcher.h"
#include "lib/abi/clock.h"
#include "lib/base/memory.h"
#include "lib/reports/gist.h"

/* About what each kind holds, with its codecs' buffers. */
#define HANDLE_BYTES (64 * KIB)
#define FOLLOWER_BYTES MIB
#define EVENTS_BYTES (4 * MIB)
#define GROWING_BYTES (2 * LIMIT_LOG_BYTES)
#define SIZE_STEP_NS (10 * NS_PER_MS)
/* Each step gets somewhere, so a small file is sized in these however busy the machine is. */
#define QUICK_STEPS 3

static int open_exported(struct content *content, const struct exported *exported,
			 struct failure *why)
{
	SCOPED char *path = must_format("%s/%s", content->session->path, exported->path);
	struct stat now;

	content->fd = open(path, O_RDONLY | O_CLOEXEC);

	const int error = content->fd < 0 || fstat(content->fd, &now) ? errno
			  : now.st_ino != exported->found.st_ino      ? ESTALE
								      : 0;

	return error ? FAIL(why, error, "cannot open %s: %s", exported->path, strerror(error)) : 0;
}

static int read_stacks(struct content *content, const struct caller *caller, struct failure *why)
{
	struct stack_set set = {0};
	const int error = nodes_stacks(content->session->nodes, caller, NULL, &set);

	stacks_render(&set, &content->text);
	stacks_free(&set);
	return error ? FAIL(why, ECANCELED, "stacks was cancelled") : 0;
}

static int64_t open_report(struct content *content, const struct place *place,
			   const struct caller *caller, struct failure *why)
{
	const struct report report = place_report(place);
	const int result =
		place_is(place, FILE_EVENTS)
			? (content->fd = report_events(content->session, caller, &report, why))
			: report_read(content->session, caller, &report, &content->text, why);

	/* Through the mount, only the log can give the reason. */
	if (result < 0 && result != -ECANCELED)
		log_line(content->session->log, "%s", why->text);
	return result < 0 ? result : (int64_t)content->text.capacity;
}

/* Returns what to charge for it, or -errno. */
static int64_t fill(struct content *content, const struct place *place, const struct caller *caller,
		    struct failure *why)
{
	struct session *session = content->session;

	if (place->kind == PLACE_EXPORTED)
		return open_exported(content, place->exported, why);
	if (place_is(place, FILE_FOLLOW)) {
		content->follower = follow_open(session);
		return FOLLOWER_BYTES;
	}
	if (place_is(place, FILE_STACKS))
		return read_stacks(content, caller, why) ?: (int64_t)content->text.capacity;
	if (place_is(place, FILE_EVENTS) || place_is_report(place))
		sampler_sync(session->sampler);
	if (place->rank != ALL_RANKS && !place->window.kind &&
	    (place->file->of_totals || place->file->of_each_rank) &&
	    sweep_read(session, caller, place->file, place->rank, &content->text))
		return (int64_t)content->text.capacity;
	if (place_is_report(place))
		return open_report(content, place, caller, why);
	if (place_is(place, FILE_EVENTS)) {
		if (nodes_fetch_events(session->nodes, caller))
			return FAIL(why, ECANCELED, "%s was cancelled", place->file->name);
		content->events = json_zst_open(session->store, session->roster);
		return EVENTS_BYTES;
	}

	if (place->file->awaits_watcher &&
	    watcher_settle(session->watcher, caller, WATCHER_PATIENCE_NS) == -ECANCELED)
		return FAIL(why, ECANCELED, "%s was cancelled", place->file->name);

	SCOPED_BUFFER gist = {0};

	if (place->file->has_gist)
		report_take_gist(session, caller, &gist);
	file_render(place->file, session, place->rank, gist_in(&gist), &content->text);
	content->growing = place->file->grows ? place->file : NULL;
	return (int64_t)(content->growing ? GROWING_BYTES : content->text.capacity);
}

int content_open(struct content **opened, const struct place *place, const struct caller *caller,
		 struct failure *why)
{
	if (place_is_folder(place))
		return FAIL(why, EISDIR, "that is a folder: `gputrace ls FOLDER` lists it");
	if (access_check(place->session->access, caller, RIGHT_READ, why))
		return -EACCES;

	struct content *content = must_calloc(1, sizeof(*content));

	content->session = session_hold(place->session);
	content->fd = -1;
	pthread_mutex_init(&content->lock, NULL);

	const int64_t bytes = fill(content, place, caller, why);
	const uint64_t charge = HANDLE_BYTES + (uint64_t)bytes;
	const int error =
		bytes < 0 ? (int)bytes : quota_take(caller->uid, QUOTA_OPEN_BYTES, charge, why);

	if (error) {
		content_close(content);
		return error;
	}
	content->reader = caller->uid;
	content->charge = charge;
	*opened = content;
	return 0;
}

void content_close(struct content *content)
{
	if (content->events)
		json_zst_close(content->events);
	if (content->follower)
		follow_close(content->follower);
	if (content->fd >= 0)
		close(content->fd);
	if (content->charge)
		quota_return(content->reader, QUOTA_OPEN_BYTES, content->charge);
	buffer_free(&content->text);
	pthread_mutex_destroy(&content->lock);
	session_release(content->session);
	free(content);
}

/* For `tail -f`. Text that has lost its start is taken only by a reader who begins again. */
static void catch_up(struct content *content, bool is_at_start)
{
	struct buffer *text = &content->text, fresh = {0};

	file_render(content->growing, content->session, ALL_RANKS, NULL, &fresh);
	if (is_at_start ||
	    (fresh.size > text->size && !memcmp(fresh.data, buffer_text(text), text->size))) {
		buffer_free(text);
		*text = fresh;
	} else {
		buffer_free(&fresh);
	}
}

static ssize_t read_text(struct content *content, void *bytes, size_t size, uint64_t offset)
{
	if (content->growing && (!offset || offset >= content->text.size))
		catch_up(content, !offset);
	if (offset >= content->text.size)
		return 0;
	if (size > content->text.size - offset)
		size = content->text.size - offset;
	memcpy(bytes, content->text.data + offset, size);
	return (ssize_t)size;
}

ssize_t content_read(struct content *content, void *bytes, size_t size, uint64_t offset)
{
	if (content->fd >= 0) {
		const ssize_t count = pread(content->fd, bytes, size, (off_t)offset);

		return count < 0 ? -errno : count;
	}
	pthread_mutex_lock(&content->lock);
	const ssize_t count = content->events ? json_zst_read(content->events, bytes, size, offset)
					      : read_text(content, bytes, size, offset);
	pthread_mutex_unlock(&content->lock);
	return count;
}

int64_t content_size_if_quick(struct content *content)
{
	struct stat file;

	if (content->fd >= 0)
		return fstat(content->fd, &file) ? -errno : file.st_size;
	pthread_mutex_lock(&content->lock);

	uint64_t size = content->text.size;
	int error = content->events ? -EAGAIN : 0;

	for (int i = 0; i < QUICK_STEPS && error == -EAGAIN; i++)
		error = json_zst_size(content->events, SIZE_STEP_NS, &size);
	pthread_mutex_unlock(&content->lock);
	return error ? error : (int64_t)size;
}

static int compress_all(struct task *task, void *content, struct failure *why)
{
	int64_t result;

	(void)why;
	while ((result = content_size_if_quick(content)) == -EAGAIN &&
	       !(result = task_advance(task, 0, 1)))
		continue;
	return result < 0 ? (int)result : 0;
}

int64_t content_size(struct content *content, const struct caller *caller)
{
	const struct task_order order = {content->session,     caller, TASK_READ, "events.zst",
					 .work = compress_all, content};
	const int64_t size = content_size_if_quick(content);
	struct failure why;

	return size != -EAGAIN ? size : task_run(&order, &why) ?: content_size_if_quick(content);
}
