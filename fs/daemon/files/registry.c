#include "fs/daemon/files/registry.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "fs/daemon/control/control.h"
#include "fs/daemon/ingest/collector.h"
#include "fs/daemon/ingest/processes.h"
#include "fs/daemon/ingest/recorder.h"
#include "fs/daemon/session/access.h"
#include "fs/daemon/session/daemon.h"
#include "fs/daemon/session/quota.h"
#include "fs/daemon/session/settings.h"
#include "lib/abi/clock.h"
#include "lib/base/io.h"
#include "lib/base/memory.h"

/* The kernel keeps every user out of the root folder during an rmdir, so that must be brief. */
#define REMOVAL_PATIENCE_NS (2 * NS_PER_S)

/*
 * Guards these, of which `all` holds a reference to each. Every user needs it, so only the daemon's
 * start and end wait for a session's lock under it.
 */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct session_list all;
static pthread_cond_t used = PTHREAD_COND_INITIALIZER;
static bool was_used = true;

static struct session *hand_out(struct session *session)
{
	session->idle_looks = 0;
	if (!was_used)
		pthread_cond_signal(&used);
	was_used = true;
	return session_hold(session);
}

bool registry_was_used(bool waits)
{
	pthread_mutex_lock(&lock);
	while (waits && !was_used)
		pthread_cond_wait(&used, &lock);

	const bool answer = was_used;

	was_used = false;
	pthread_mutex_unlock(&lock);
	return answer;
}

static struct session *find_locked(const char *name)
{
	for (size_t i = 0; i < all.count; i++)
		if (!strcmp(all.sessions[i]->name, name))
			return all.sessions[i];
	return NULL;
}

static void load_folder(const char *folder)
{
	struct session *session;
	struct failure why;
	const int error = session_load(&session, folder, &why);

	if (error) {
		if (error != -ENOENT)
			daemon_say("%s; that session is left as it is, and not shown", why.text);
		return;
	}
	if (find_locked(session->name))
		failure_set(&why, "another has its name");
	else if (!quota_take(access_get(session->access).owner, QUOTA_SESSIONS, 1, &why)) {
		*ARRAY_PUSH(all.sessions, all.count) = session;
		return;
	}
	daemon_say("the session in %s is not shown: %s", session->path, why.text);
	session_release(session);
}

void registry_load(void)
{
	struct listing listing;

	list_folder(AT_FDCWD, this_daemon.store, &listing);
	pthread_mutex_lock(&lock);
	for (size_t i = 0; i < listing.count; i++)
		load_folder(listing.names[i]);
	pthread_mutex_unlock(&lock);
	listing_free(&listing);
}

void registry_freeze(void)
{
	pthread_mutex_lock(&lock);
	for (size_t i = 0; i < all.count; i++) {
		struct session *session = all.sessions[i];

		pthread_mutex_lock(&session->lock);
		collector_drain(session->collector);
		if (processes_first(session->processes))
			settings_save(session->settings);
		recorder_checkpoint_now(session->recorder);
		if (recorder_progress(session->recorder)->holds_block)
			daemon_say(
				"session '%s' loses its last events: the disk has no room for them",
				session->name);
	}
}

struct session *registry_find_serial(uint32_t serial)
{
	struct session *session = NULL;

	pthread_mutex_lock(&lock);
	for (size_t i = 0; i < all.count && !session; i++)
		if (all.sessions[i]->serial == serial)
			session = hand_out(all.sessions[i]);
	pthread_mutex_unlock(&lock);
	return session;
}

static int refuse_name(const char *name, struct failure *why)
{
	return FAIL(why, strlen(name) > LIMIT_SESSION_NAME ? ENAMETOOLONG : EINVAL,
		    "'%.80s' is not a session name: use " SESSION_NAME_RULE, name);
}

int registry_open(struct session **session, const char *name, struct failure *why)
{
	pthread_mutex_lock(&lock);
	*session = find_locked(name);
	if (*session)
		hand_out(*session);
	pthread_mutex_unlock(&lock);
	if (*session)
		return 0;
	if (!session_name_is_valid(name))
		return refuse_name(name, why);
	return FAIL(why, ENOENT,
		    "there is no session '%s': `gputrace ls` lists them, and -s names one", name);
}

static int create(struct session **session, const char *name, const struct caller *caller,
		  bool may_exist, struct failure *why)
{
	int error;

	if (!session_name_is_valid(name))
		return refuse_name(name, why);
	pthread_mutex_lock(&lock);
	*session = find_locked(name);
	if (*session) {
		error = may_exist ? 0 : FAIL(why, EEXIST, "session '%s' exists already", name);
	} else if (!(error = quota_take(caller->uid, QUOTA_SESSIONS, 1, why))) {
		error = session_create(session, name, caller, why);
		if (error)
			quota_return(caller->uid, QUOTA_SESSIONS, 1);
		else
			*ARRAY_PUSH(all.sessions, all.count) = *session;
	}
	*session = error ? NULL : hand_out(*session);
	pthread_mutex_unlock(&lock);
	return error;
}

int registry_create(struct session **session, const char *name, const struct caller *caller,
		    struct failure *why)
{
	return create(session, name, caller, false, why);
}

int registry_open_or_create(struct session **session, const char *name, const struct caller *caller,
			    struct failure *why)
{
	return create(session, name, caller, true, why);
}

static int mark_removed(struct session *session, struct failure *why)
{
	if (settings_values(session->settings)->is_removed)
		return FAIL(why, ENOENT, "session '%s' has just been removed", session->name);
	if (settings_values(session->settings)->state == SESSION_RECORDING)
		return FAIL(why, EBUSY, "session '%s' is recording: stop it first", session->name);
	return settings_mark_removed(session->settings, why);
}

static void *finish_removal(void *argument)
{
	control_exit(argument);
	session_release(argument);
	return NULL;
}

/* Agents that do not answer are waited for in the background. */
static void let_go(struct session *session)
{
	const struct timespec until = timespec_of(clock_ns(CLOCK_REALTIME) + REMOVAL_PATIENCE_NS);
	pthread_t thread;

	if (pthread_create(&thread, NULL, finish_removal, session))
		finish_removal(session);
	else if (pthread_timedjoin_np(thread, NULL, &until))
		pthread_detach(thread);
}

int registry_remove(struct session *session, const struct caller *caller, struct failure *why)
{
	int error = access_check(session->access, caller, RIGHT_OWN, why);

	if (error)
		return error;

	const struct timespec until = timespec_of(clock_ns(CLOCK_REALTIME) + REMOVAL_PATIENCE_NS);

	if (pthread_mutex_timedlock(&session->lock, &until))
		return FAIL(why, EBUSY, "session '%s' is busy: try again", session->name);
	error = mark_removed(session, why);
	pthread_mutex_unlock(&session->lock);
	if (error)
		return error;
	pthread_mutex_lock(&lock);
	for (size_t i = 0; i < all.count; i++)
		if (all.sessions[i] == session)
			all.sessions[i] = all.sessions[--all.count];
	pthread_mutex_unlock(&lock);
	quota_return(access_get(session->access).owner, QUOTA_SESSIONS, 1);
	let_go(session);
	return 0;
}

static int by_name(const void *a, const void *b)
{
	return strcmp((*(struct session *const *)a)->name, (*(struct session *const *)b)->name);
}

struct session_list registry_list(void)
{
	struct session_list list = {0};

	pthread_mutex_lock(&lock);
	for (size_t i = 0; i < all.count; i++)
		*ARRAY_PUSH(list.sessions, list.count) = session_hold(all.sessions[i]);
	pthread_mutex_unlock(&lock);
	ARRAY_SORT(list.sessions, list.count, by_name);
	return list;
}

void session_list_free(struct session_list *list)
{
	for (size_t i = 0; i < list->count; i++)
		session_release(list->sessions[i]);
	free(list->sessions);
	*list = (struct session_list){0};
}
