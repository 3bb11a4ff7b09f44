#include "fs/daemon/socket/requests.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "fs/daemon/cluster/commands.h"
#include "fs/daemon/files/registry.h"
#include "fs/daemon/ingest/totals.h"
#include "fs/daemon/mount/mount.h"
#include "fs/daemon/session/access.h"
#include "fs/daemon/session/daemon.h"
#include "fs/daemon/session/log.h"
#include "fs/daemon/session/settings.h"
#include "fs/daemon/socket/file_requests.h"
#include "fs/daemon/socket/node_requests.h"
#include "fs/daemon/watch/await.h"
#include "fs/daemon/watch/watcher.h"
#include "lib/abi/hash.h"
#include "lib/abi/wire.h"
#include "lib/base/memory.h"
#include "lib/text/escape.h"

#define WORDS_MAX 16
#define SHUTDOWN_PATIENCE_NS NS_PER_S

static int serve_ctl(struct request *request)
{
	const char *text = request->arguments[0];

	return commands_run(request->session, &request->caller, text, strlen(text), &request->why);
}

static int deliver_export(const struct caller *caller, const void *bytes, size_t size)
{
	return request_send(caller->context, bytes, size);
}

/* As ctl, and it answers with the results, in the stream of lib/export/results.h. */
static int serve_export(struct request *request)
{
	request->caller.deliver = deliver_export;
	return serve_ctl(request);
}

static int serve_ctl_once(struct request *request)
{
	const char *key = request->arguments[1];

	return commands_run_once(request->session, &request->caller, request->arguments[0],
				 hash_bytes(key, strlen(key), request->caller.uid), &request->why);
}

static int serve_new(struct request *request)
{
	return registry_create(&request->session, request->session_name, &request->caller,
			       &request->why);
}

/* Readies a session for a job of the caller's, and answers with its owner's uid. */
static int serve_ensure(struct request *request)
{
	struct session *session = request->session;

	if (settings_values(session->settings)->state == SESSION_EXITED)
		return FAIL(
			&request->why, EPERM,
			"session '%s' has exited, which is final: choose another with -s, or remove "
			"it with `gputrace -s %s rm`",
			session->name, session->name);
	/* Or the job's first process would wait for that. */
	pthread_mutex_lock(&session->lock);
	totals_wake(session->totals);
	pthread_mutex_unlock(&session->lock);
	buffer_printf(&request->answer, "%u\n", access_get(session->access).owner);
	return 0;
}

static int serve_rm(struct request *request)
{
	return registry_remove(request->session, &request->caller, &request->why);
}

static int serve_log(struct request *request)
{
	log_line(request->session->log, "pid %d: %s", request->caller.pid, request->arguments[0]);
	return 0;
}

/* The arguments are a bit for each kind of alert, and how many ns a hang must have lasted. */
static int serve_wait(struct request *request)
{
	return await_alert(request->session, &request->caller,
			   (unsigned)strtoul(request->arguments[0], NULL, 10),
			   strtoll(request->arguments[1], NULL, 10), &request->answer,
			   &request->why);
}

static int serve_info(struct request *request)
{
	struct buffer *answer = &request->answer;
	struct failure problem;

	buffer_printf(answer, "version " GPUTRACE_VERSION "\npid %d\nuid %u\nclock %s\nroot ",
		      getpid(), geteuid(), this_daemon.uses_counter ? "counter" : "monotonic");
	escape_plain(answer, this_daemon.place.root);
	buffer_puts(answer, "\nstore ");
	escape_plain(answer, this_daemon.store);
	buffer_puts(answer, "\nmount ");
	escape_plain(answer, mount_check(&problem) ? problem.text : "ok");
	buffer_putc(answer, '\n');
	return 0;
}

static int serve_shutdown(struct request *request)
{
	if (!caller_runs_daemon(&request->caller))
		return FAIL(&request->why, EPERM, "only uid %u may stop this daemon", geteuid());

	struct session_list all = registry_list();
	const int64_t deadline_ns = monotonic_ns() + SHUTDOWN_PATIENCE_NS;

	/* The next daemon could no longer judge a job that has just ended. */
	for (size_t i = 0; i < all.count && monotonic_ns() < deadline_ns; i++)
		watcher_settle(all.sessions[i]->watcher, NULL, SHUTDOWN_PATIENCE_NS);
	session_list_free(&all);
	request->shuts_down = true;
	return 0;
}

static const struct request_form {
	const char *verb;
	enum {
		NO_SESSION,
		FIND_SESSION,
		FIND_OR_MAKE_SESSION
	} session;
	enum right right;      /* over that session; for files, the tree checks */
	size_t argument_count; /* at least */
	int (*serve)(struct request *request);
} forms[] = {
	{"cat", FIND_SESSION, RIGHT_NONE, 1, serve_cat},
	{"list", FIND_SESSION, RIGHT_NONE, 1, serve_list},
	{"ctl", FIND_SESSION, RIGHT_CONTROL, 1, serve_ctl},
	{"ctl-once", FIND_SESSION, RIGHT_CONTROL, 2, serve_ctl_once},
	{"export", FIND_SESSION, RIGHT_READ, 1, serve_export},
	{"rm", FIND_SESSION, RIGHT_OWN, 0, serve_rm},
	{"log", FIND_SESSION, RIGHT_CONTROL, 1, serve_log},
	{"wait", FIND_SESSION, RIGHT_READ, 2, serve_wait},
	{"new", NO_SESSION, RIGHT_NONE, 0, serve_new},
	{"ensure", FIND_OR_MAKE_SESSION, RIGHT_CONTROL, 0, serve_ensure},
	{"ls", NO_SESSION, RIGHT_NONE, 0, serve_list},
	{"info", NO_SESSION, RIGHT_NONE, 0, serve_info},
	{"shutdown", NO_SESSION, RIGHT_NONE, 0, serve_shutdown},
	{"save", FIND_SESSION, RIGHT_READ, 0, serve_save},
	{"save-job", FIND_SESSION, RIGHT_READ, 1, serve_save_job},
	{"open", NO_SESSION, RIGHT_NONE, 0, serve_open},
	{"cluster", FIND_OR_MAKE_SESSION, RIGHT_OWN, 0, serve_cluster},
	{"relay", FIND_SESSION, RIGHT_OWN, 0, serve_relay},
	{"setup", FIND_SESSION, RIGHT_READ, 0, serve_setup},
	{"node-hello", FIND_OR_MAKE_SESSION, RIGHT_OWN, 0, serve_node_hello},
	{"node-glance", FIND_SESSION, RIGHT_READ, 0, serve_node_glance},
	{"node-report", FIND_SESSION, RIGHT_READ, 4, serve_node_report},
	{"node-blocks", FIND_SESSION, RIGHT_OWN, 2, serve_node_blocks},
	{"node-excerpt", FIND_SESSION, RIGHT_OWN, 2, serve_node_excerpt},
	{"node-stacks", FIND_SESSION, RIGHT_READ, 2, serve_node_stacks},
	{"node-commands", FIND_SESSION, RIGHT_CONTROL, 3, serve_node_commands},
};

static int dispatch(struct request *request, const char *const *words, size_t count)
{
	const struct request_form *form = forms;

	while (form < forms + COUNT_OF(forms) && strcmp(form->verb, words[0]) != 0)
		form++;
	if (form == forms + COUNT_OF(forms))
		return FAIL(
			&request->why, ENOSYS,
			"the running daemon, version " GPUTRACE_VERSION
			", does not know '%.40s': `gputrace shutdown` makes way for a newer one",
			words[0]);
	request->session_name = count > 1 ? words[1] : "";
	request->arguments = words + 2;
	if ((count > 2 ? count - 2 : 0) < form->argument_count)
		return FAIL(&request->why, EINVAL, "the request '%s' lacks an argument",
			    form->verb);

	int error = 0;

	if (form->session == FIND_SESSION)
		error = registry_open(&request->session, request->session_name, &request->why);
	else if (form->session == FIND_OR_MAKE_SESSION)
		error = registry_open_or_create(&request->session, request->session_name,
						&request->caller, &request->why);
	if (request->session)
		error = access_check(request->session->access, &request->caller, form->right,
				     &request->why);
	if (!error)
		error = form->serve(request);
	if (request->session)
		session_release(request->session);
	return error ?: request_send(request, request->answer.data, request->answer.size);
}

bool request_serve(int socket, const struct caller *caller, const char *payload, size_t size)
{
	struct request request = {.socket = socket, .caller = *caller};
	const char *words[WORDS_MAX + 1] = {0};
	size_t count = 0, at = 0;

	request.caller.progress = request_report_progress;
	request.caller.context = &request;
	for (; at < size && !payload[size - 1] && count < WORDS_MAX; at += strlen(payload + at) + 1)
		words[count++] = payload + at;

	const int error = count && at == size
				  ? dispatch(&request, words, count)
				  : FAIL(&request.why, EPROTO, "the request is malformed");

	buffer_free(&request.answer);
	if (!request.shuts_down)
		wire_send(socket, WIRE_DONE, -error, request.why.text,
			  error ? strlen(request.why.text) : 0, -1);
	return request.shuts_down;
}
