#include "fs/daemon/files/lifetime.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "fs/daemon/cluster/commands.h"
#include "fs/daemon/cluster/nodes.h"
#include "fs/daemon/control/exports.h"
#include "fs/daemon/control/pause.h"
#include "fs/daemon/files/briefing.h"
#include "fs/daemon/files/inodes.h"
#include "fs/daemon/files/reports.h"
#include "fs/daemon/files/sweep/sweeps.h"
#include "fs/daemon/ingest/admit.h"
#include "fs/daemon/ingest/collector.h"
#include "fs/daemon/ingest/meters/meters.h"
#include "fs/daemon/ingest/mistakes.h"
#include "fs/daemon/ingest/processes.h"
#include "fs/daemon/ingest/recorder.h"
#include "fs/daemon/ingest/stacks/sampler.h"
#include "fs/daemon/ingest/totals.h"
#include "fs/daemon/session/access.h"
#include "fs/daemon/session/alerts.h"
#include "fs/daemon/session/daemon.h"
#include "fs/daemon/session/log.h"
#include "fs/daemon/session/rules.h"
#include "fs/daemon/session/settings.h"
#include "fs/daemon/watch/hang.h"
#include "fs/daemon/watch/watcher.h"
#include "lib/abi/pause.h"
#include "lib/base/io.h"
#include "lib/base/memory.h"

/* A session's folder is NAME.ORIGIN, so a new namesake never meets one that is still being read. */
#define ORIGIN_DIGITS 16
#define DOOMED_SUFFIX "-removed"

/* With the parts that read nothing but the log. */
static struct session *allocate(const char *name, size_t name_length, uint64_t origin, uid_t owner,
				gid_t group)
{
	static _Atomic uint32_t last_serial;
	struct session *session = must_calloc(1, sizeof(*session));

	snprintf(session->name, sizeof(session->name), "%.*s", (int)name_length, name);
	session->path = must_format("%s/%s.%016" PRIx64, this_daemon.store, session->name, origin);
	session->serial = ++last_serial;
	session->origin = origin;
	session->references = 1;
	session->brief = brief_export;
	session->epoch.wall_ns = clock_ns(CLOCK_REALTIME);
	session->epoch.monotonic_ns = monotonic_ns();
	pthread_mutex_init(&session->lock, NULL);
	session->log = log_open(session->path);
	session->alerts = alerts_open(session);
	session->access = access_new(session->name, owner, group);
	session->rules = rules_new();
	session->settings = settings_new(session);
	return session;
}

static void log_damage(void *log, const char *text)
{
	log_line(log, "%s", text);
}

static void run_agent_command(void *session, const struct caller *caller, uint64_t key,
			      struct wire_header command)
{
	const char *text = command.kind == WIRE_START ? "start" : "stop";
	struct failure why;

	if (command.value == SCOPE_PROCESS)
		pause_set(session, caller, key, command.kind == WIRE_STOP);
	else
		commands_run(session, caller, text, strlen(text), &why);
}

static enum keeping finish_departed(void *context, const struct process_info *info)
{
	struct session *session = context;
	const enum keeping keeping = admit_departed(session, info);

	if (keeping == KEPT_WHOLE)
		watcher_wake(session->watcher);
	return keeping;
}

static int refuse_newer(const struct session *session, struct failure *why)
{
	return FAIL(why, EPROTONOSUPPORT, "a newer gputrace wrote %s", session->path);
}

/* The rest, once the settings are known. */
static int open_parts(struct session *session, struct failure *why)
{
	struct store_cursor counted = {0};

	session->totals = totals_open(session, &counted);
	if (!session->totals)
		return refuse_newer(session, why);

	int error =
		store_open(&session->store, session->path, &counted, log_damage, session->log, why);

	if (error)
		return error;
	error = totals_catch_up(session->totals);
	if (error)
		return FAIL(why, -error, "cannot read %s: %s", session->path, strerror(-error));
	session->processes = processes_new(session);
	session->recorder = recorder_new(session);
	session->sampler = sampler_new(session);
	session->meters = meters_new(session);
	session->collector = collector_new(session, run_agent_command, session);
	session->mistakes = mistakes_new(session);
	session->nodes = nodes_load(session);
	session->culprit_stacks = culprit_stacks_new();
	session->watcher = watcher_new(session);
	session->inodes = inodes_new();
	session->reports = reports_new();
	session->sweeps = sweeps_new();
	return session->nodes ? 0 : refuse_newer(session, why);
}

/* Renamed first, or a daemon that ends halfway would leave what looks like a damaged session. */
static void delete_folder(const struct session *session)
{
	SCOPED char *doomed = must_format("%s" DOOMED_SUFFIX, session->path);

	remove_tree(AT_FDCWD, rename(session->path, doomed) ? session->path : doomed);
}

int session_create(struct session **made, const char *name, const struct caller *caller,
		   struct failure *why)
{
	struct session *session =
		allocate(name, strlen(name), random_id(), caller->uid, caller->gid);
	int error = mkdir(session->path, S_IRWXU) ? -errno : settings_save(session->settings);

	error = error ? FAIL(why, -error, "cannot write to the store %s: %s", this_daemon.store,
			     strerror(-error))
		      : open_parts(session, why);
	if (error) {
		delete_folder(session);
		session_release(session);
		return error;
	}
	log_line(session->log, "created by uid %u on %s", caller->uid, this_daemon.host);
	*made = session;
	return 0;
}

int session_load(struct session **loaded, const char *folder, struct failure *why)
{
	const char *dot = strrchr(folder, '.');

	if (!dot || dot - folder > LIMIT_SESSION_NAME ||
	    strspn(dot + 1, "0123456789abcdef") != ORIGIN_DIGITS)
		return -ENOENT;
	if (!strcmp(dot + 1 + ORIGIN_DIGITS, DOOMED_SUFFIX)) {
		SCOPED char *path = must_format("%s/%s", this_daemon.store, folder);

		remove_tree(AT_FDCWD, path);
	}
	if (dot[1 + ORIGIN_DIGITS])
		return -ENOENT;

	struct session *session = allocate(folder, (size_t)(dot - folder),
					   strtoull(dot + 1, NULL, 16), geteuid(), getegid());
	int error =
		session_name_is_valid(session->name) ? settings_load(session->settings) : -ENOENT;

	if (error == -EPROTONOSUPPORT)
		refuse_newer(session, why);
	if (!error)
		error = open_parts(session, why);
	if (error) {
		session_release(session);
		return error;
	}
	exports_remove_drafts(session);
	collector_resume(session->collector, finish_departed);
	*loaded = session;
	return 0;
}

struct session *session_hold(struct session *session)
{
	session->references++;
	return session;
}

void session_release(struct session *session)
{
	if (--session->references)
		return;
	/* The watcher and the collector go first: their threads hold no reference, and use the
	 * other parts. */
	if (session->collector) {
		watcher_free(session->watcher);
		collector_free(session->collector);
		sampler_free(session->sampler);
		meters_free(session->meters);
		totals_stop_saving(session->totals);
		culprit_stacks_free(session->culprit_stacks);
		inodes_free(session->inodes);
		reports_free(session->reports);
		sweeps_free(session->sweeps);
		if (session->nodes)
			nodes_free(session->nodes);
		mistakes_free(session->mistakes);
		recorder_free(session->recorder);
		processes_free(session->processes);
	}
	if (session->store)
		store_close(session->store);
	if (session->totals)
		totals_close(session->totals);
	alerts_close(session->alerts);
	if (settings_values(session->settings)->is_removed)
		delete_folder(session);
	settings_free(session->settings);
	rules_free(session->rules);
	free(session->access);
	log_close(session->log);
	pthread_mutex_destroy(&session->lock);
	free(session->path);
	free(session);
}
