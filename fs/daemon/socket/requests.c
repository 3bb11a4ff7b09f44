#include "fs/daemon/socket/requests.h"

#include <errno.h>
#include <poll.h>
#include <semaphore.h>
#include <string.h>
#include <unistd.h>

#include "fs/daemon/control/control.h"
#include "fs/daemon/files/content.h"
#include "fs/daemon/files/registry.h"
#include "fs/daemon/mount/mount.h"
#include "fs/daemon/session/daemon.h"
#include "fs/daemon/socket/node_requests.h"
#include "fs/daemon/socket/server.h"
#include "lib/abi/clock.h"
#include "lib/abi/hash.h"
#include "lib/abi/wire.h"
#include "lib/base/memory.h"
#include "lib/text/escape.h"

#define WORDS_MAX 16
#define LEAVING_CHECK_NS (250 * NS_PER_MS)

static int request_send(struct request *request, const void *bytes, size_t size)
{
	for (size_t sent = 0, part; sent < size; sent += part) {
		part = size - sent < WIRE_PAYLOAD_MAX ? size - sent : WIRE_PAYLOAD_MAX;
		if (wire_send(request->socket, WIRE_DATA, 0, (const char *)bytes + sent, part, -1))
			return FAIL(&request->why, EPIPE, "the caller has left");
	}
	return 0;
}

int request_send_and_free(struct request *request, struct buffer *answer)
{
	const int error = request_send(request, answer->data, answer->size);

	buffer_free(answer);
	return error;
}

static short socket_state(const struct request *request)
{
	struct pollfd state = {.fd = request->socket, .events = POLLOUT | POLLRDHUP};

	return (short)(poll(&state, 1, 0) > 0 ? state.revents : 0);
}

static bool has_left(const struct request *request)
{
	return socket_state(request) & ~POLLOUT;
}

/* Progress that the caller is not reading is dropped, so that it cannot hold up the work. */
static bool report_progress(const struct caller *caller, int thousandths)
{
	const struct request *request = caller->context;

	if (socket_state(request) == POLLOUT)
		wire_send(request->socket, WIRE_PROGRESS, thousandths, NULL, 0, -1);
	return !has_left(request);
}

struct delivery {
	sem_t is_done;
	char *bytes;
	ssize_t size;
};

static void deliver(void *context, const void *bytes, ssize_t size)
{
	struct delivery *delivery = context;

	if (size > 0)
		memcpy(delivery->bytes, bytes, (size_t)size);
	delivery->size = size;
	sem_post(&delivery->is_done);
}

static ssize_t read_follower(const struct request *request, struct follower *follower, char *bytes)
{
	struct delivery delivery = {.size = -EPIPE};
	const struct follow_request wanted = {WIRE_PAYLOAD_MAX, true, deliver, NULL, &delivery};

	delivery.bytes = bytes;
	sem_init(&delivery.is_done, 0, 0);
	follow_read(follower, &wanted);
	for (;;) {
		const struct timespec until =
			timespec_of(clock_ns(CLOCK_REALTIME) + LEAVING_CHECK_NS);

		if (!sem_timedwait(&delivery.is_done, &until) ||
		    (has_left(request) && follow_cancel(&delivery)))
			break;
	}
	sem_destroy(&delivery.is_done);
	return delivery.size;
}

static int send_content(struct request *request, struct content *content)
{
	char *bytes = must_realloc(NULL, WIRE_PAYLOAD_MAX, 1);
	ssize_t size = 1;
	int error = 0;

	for (uint64_t offset = 0; size > 0 && !error; offset += (uint64_t)size) {
		size = content->follower ? read_follower(request, content->follower, bytes)
					 : content_read(content, bytes, WIRE_PAYLOAD_MAX, offset);
		error = size < 0 ? FAIL(&request->why, (int)-size, "cannot read %s: %s",
					request->arguments[0], strerror((int)-size))
				 : request_send(request, bytes, (size_t)size);
	}
	free(bytes);
	return error;
}

static int find_place(struct request *request, struct place *place)
{
	*place = (struct place){PLACE_SESSION, session_hold(request->session), .rank = ALL_RANKS};
	return place_walk(place, request->arguments[0], &request->caller, &request->why);
}

static int serve_cat(struct request *request)
{
	struct content *content;
	struct place place;
	int error = find_place(request, &place);

	if (!error)
		error = content_open(&content, &place, &request->caller, &request->why);
	place_release(&place);
	if (error)
		return error;
	error = send_content(request, content);
	content_close(content);
	return error;
}

static void add_name(void *answer, const char *name, const struct place *child)
{
	buffer_printf(answer, "%s%s\n", name,
		      place_is_folder(child) && child->kind != PLACE_SESSION ? "/" : "");
}

static int send_listing(struct request *request, const struct place *folder)
{
	struct buffer answer = {0};
	const int error = place_list(folder, &request->caller, add_name, &answer, &request->why);

	return error ? error : request_send_and_free(request, &answer);
}

static int serve_list(struct request *request)
{
	struct place place;
	int error = find_place(request, &place);

	if (!error)
		error = send_listing(request, &place);
	place_release(&place);
	return error;
}

static int serve_ls(struct request *request)
{
	return send_listing(request, &(struct place){0});
}

static int serve_ctl(struct request *request)
{
	const char *text = request->arguments[0];

	return control_run(request->session, &request->caller, text, strlen(text), &request->why);
}

static int deliver_export(const struct caller *caller, const void *bytes, size_t size)
{
	return request_send(caller->context, bytes, size);
}

/* As ctl, and it answers with the results, in the stream of lib/export/results.h. */
static int serve_export(struct request *request)
{
	const int error =
		session_check(request->session, &request->caller, RIGHT_READ, &request->why);

	request->caller.deliver = deliver_export;
	return error ? error : serve_ctl(request);
}

/* Ranks that each run `gputrace launch --faults` send the same key, and the first one's counts. */
static int serve_ctl_once(struct request *request)
{
	struct session *session = request->session;
	const char *key = request->arguments[1];
	const uint64_t hash = hash_bytes(key, strlen(key), request->caller.uid);
	int error = session_check(session, &request->caller, RIGHT_CONTROL, &request->why);

	if (error)
		return error;
	pthread_mutex_lock(&session->once_lock);
	if (hash != session->once_key)
		error = serve_ctl(request);
	if (!error)
		session->once_key = hash;
	pthread_mutex_unlock(&session->once_lock);
	return error;
}

static int serve_new(struct request *request)
{
	struct session *session;
	const int error =
		registry_create(&session, request->session_name, &request->caller, &request->why);

	if (!error)
		session_release(session);
	return error;
}

/* Readies a session for a job of the caller's, and answers with its owner's uid. */
static int serve_ensure(struct request *request)
{
	struct buffer answer = {0};
	struct session *session;
	int error = registry_open_or_create(&session, request->session_name, &request->caller,
					    &request->why);

	if (error)
		return error;
	error = session_check(session, &request->caller, RIGHT_CONTROL, &request->why);
	if (!error && session_state(session) == SESSION_EXITED)
		error = FAIL(
			&request->why, EPERM,
			"session '%s' has exited, which is final: choose another with -s, or remove "
			"it with `gputrace -s %s rm`",
			session->name, session->name);
	if (!error)
		buffer_printf(&answer, "%u\n", session->owner);
	session_release(session);
	return error ? error : request_send_and_free(request, &answer);
}

static int serve_rm(struct request *request)
{
	return registry_remove(request->session, &request->caller, &request->why);
}

static int serve_log(struct request *request)
{
	const int error =
		session_check(request->session, &request->caller, RIGHT_CONTROL, &request->why);

	if (!error)
		session_log(request->session, "pid %d: %s", request->caller.pid,
			    request->arguments[0]);
	return error;
}

static int serve_info(struct request *request)
{
	struct buffer answer = {0};
	struct failure problem;

	buffer_printf(&answer, "version " GPUTRACE_VERSION "\npid %d\nuid %u\nclock %s\nroot ",
		      getpid(), geteuid(), this_daemon.uses_counter ? "counter" : "monotonic");
	escape_plain(&answer, this_daemon.place.root);
	buffer_puts(&answer, "\nstore ");
	escape_plain(&answer, this_daemon.store);
	buffer_puts(&answer, "\nmount ");
	escape_plain(&answer, mount_check(&problem) ? problem.text : "ok");
	buffer_putc(&answer, '\n');
	return request_send_and_free(request, &answer);
}

static int serve_shutdown(struct request *request)
{
	if (!caller_runs_daemon(&request->caller))
		return FAIL(&request->why, EPERM, "only uid %u may stop this daemon", geteuid());
	server_shut_down();
	return 0;
}

static const struct request_form {
	const char *verb;
	bool opens_session;
	size_t argument_count; /* at least */
	int (*serve)(struct request *request);
} forms[] = {
	{"cat", true, 1, serve_cat},
	{"list", true, 1, serve_list},
	{"ctl", true, 1, serve_ctl},
	{"ctl-once", true, 2, serve_ctl_once},
	{"export", true, 1, serve_export},
	{"rm", true, 0, serve_rm},
	{"log", true, 1, serve_log},
	{"new", false, 0, serve_new},
	{"ensure", false, 0, serve_ensure},
	{"ls", false, 0, serve_ls},
	{"info", false, 0, serve_info},
	{"shutdown", false, 0, serve_shutdown},
	{"save", true, 0, serve_save},
	{"open", false, 0, serve_open},
	{"cluster", false, 0, serve_cluster},
	{"relay", true, 0, serve_relay},
	{"setup", true, 0, serve_setup},
	{"node-hello", false, 0, serve_node_hello},
	{"node-report", true, 4, serve_node_report},
	{"node-blocks", true, 2, serve_node_blocks},
	{"node-commands", true, 3, serve_node_commands},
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
	request->argument_count = count > 2 ? count - 2 : 0;
	if (request->argument_count < form->argument_count)
		return FAIL(&request->why, EINVAL, "the request '%s' lacks an argument",
			    form->verb);

	int error = form->opens_session
			    ? registry_open(&request->session, request->session_name, &request->why)
			    : 0;

	if (!error)
		error = form->serve(request);
	if (request->session)
		session_release(request->session);
	return error;
}

void request_serve(int socket, const struct caller *caller, const char *payload, size_t size)
{
	struct request request = {.socket = socket, .caller = *caller};
	const char *words[WORDS_MAX + 1] = {0};
	size_t count = 0, at = 0;

	request.caller.progress = report_progress;
	request.caller.context = &request;
	for (; at < size && !payload[size - 1] && count < WORDS_MAX; at += strlen(payload + at) + 1)
		words[count++] = payload + at;

	const int error = count && at == size
				  ? dispatch(&request, words, count)
				  : FAIL(&request.why, EPROTO, "the request is malformed");

	wire_send(socket, WIRE_DONE, -error, request.why.text, error ? strlen(request.why.text) : 0,
		  -1);
}
