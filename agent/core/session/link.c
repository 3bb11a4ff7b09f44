#include "agent/core/session/link.h"

#include <poll.h>

#include "agent/core/base/environment.h"
#include "agent/core/base/identity.h"
#include "agent/core/base/listener.h"
#include "agent/core/base/memory.h"
#include "agent/core/base/names.h"
#include "agent/core/base/spawn.h"
#include "agent/core/session/pages.h"
#include "agent/core/session/rings.h"

#define LINK_STACK_BYTES (256 * KIB)
#define CHECK_NS (250 * NS_PER_MS)
#define BUSY_RETRY_NS (2 * NS_PER_MS)
#define BLOCKED_RETRY_NS (200 * NS_PER_US)
#define COMMAND_PATIENCE_NS (10 * NS_PER_S)

enum outcome {
	OUTCOME_OPEN,
	OUTCOME_WELCOMED,
	OUTCOME_GIVEN_UP_ON, /* the joining thread went on without an answer */
	OUTCOME_FAILED,
};

_Atomic uint32_t link_waits_for_room;

/* The link thread's own, once it runs. */
static struct link {
	void (*leave)(void);
	struct wire_hello hello;
	struct descriptor socket, keeper, page;
	bool is_welcomed;
	int error;
} self;

/* The program's threads ask through these, and then ring the bell. */
static _Atomic uint32_t outcome, flushes_asked, flushes_done, command_asked;
static _Atomic enum wire_scope command_scope;
static _Atomic bool has_page, is_connected, wants_nudge;
static pthread_mutex_t command_lock = PTHREAD_MUTEX_INITIALIZER; /* one command at a time */
static pthread_t thread;
static bool has_thread;

bool link_await_room(void)
{
	static _Atomic uint32_t never_changes;

	if (!agent_control->blocks_when_full || !is_connected || is_link_thread ||
	    agent_control->membership != MEMBERSHIP_JOINED)
		return false;
	link_waits_for_room++;
	futex_wait(&never_changes, 0, BLOCKED_RETRY_NS);
	return true;
}

void link_nudge(void)
{
	if (!atomic_exchange(&wants_nudge, true))
		agent_ring_bell();
}

void link_set_recording(bool records, enum wire_scope scope)
{
	pthread_mutex_lock(&command_lock);

	const uint32_t done = agent_control->commands_done, epoch = agent_epoch;

	command_scope = scope;
	command_asked = records ? WIRE_START : WIRE_STOP;
	agent_ring_bell();
	for (int64_t waited = 0; waited < COMMAND_PATIENCE_NS; waited += CHECK_NS)
		if (await_change(&agent_control->commands_done, done, CHECK_NS) || !is_connected ||
		    epoch != agent_epoch)
			break;
	command_asked = 0;
	pthread_mutex_unlock(&command_lock);
}

void link_flush(void)
{
	if (is_link_thread) {
		rings_announce(HOLDER_DAEMON);
		return;
	}

	const uint32_t ticket = ++flushes_asked;
	uint32_t done;

	agent_ring_bell();
	while ((int32_t)((done = flushes_done) - ticket) < 0 && agent_state == AGENT_TRACED)
		if (!await_change(&flushes_done, done, AGENT_PATIENCE_NS / 3))
			break;
}

static void disconnect(int error)
{
	descriptor_close(&self.socket);
	self.is_welcomed = false;
	is_connected = false;
	self.error = error;
	rings_announce_to(HOLDER_DAEMON, NULL);
}

static void connect_to_daemon(void)
{
	const int fd = wire_connect(agent_target.socket, false);
	int error = descriptor_keep(&self.socket, fd);

	self.hello.clock_gap_ns = clock_ns(CLOCK_REALTIME) - monotonic_ns();
	if (!error && descriptor_use(&self.page) < 0)
		error = -EBADF;
	if (!error)
		error = wire_send(self.socket.fd, WIRE_HELLO, 0, &self.hello, sizeof(self.hello),
				  self.page.fd);
	if (error)
		disconnect(error);
	else
		rings_announce_to(HOLDER_DAEMON, &self.socket);
	/* Ahead of the welcome, since the process may be killed before that comes. */
	rings_announce(HOLDER_DAEMON);
}

static void leave_keeper(void)
{
	descriptor_close(&self.keeper);
	rings_announce_to(HOLDER_KEEPER, NULL);
}

/* The keeper holds the page and the rings for the case that the process ends with no daemon. */
static void stay_with_keeper(void)
{
	char path[sizeof(agent_target.socket) + sizeof(KEEPER_SUFFIX)];
	struct wire_header none;

	if (self.keeper.fd >= 0 &&
	    wire_receive(descriptor_use(&self.keeper), &none, NULL, 0, NULL) != -EAGAIN)
		leave_keeper();
	if (self.keeper.fd < 0 && agent_control->membership == MEMBERSHIP_JOINED) {
		memcpy(stpcpy(path, agent_target.socket), KEEPER_SUFFIX, sizeof(KEEPER_SUFFIX));
		if (descriptor_keep(&self.keeper, wire_connect(path, false)) ||
		    wire_send(self.keeper.fd, WIRE_HELLO, 0, &self.hello, sizeof(self.hello),
			      descriptor_use(&self.page)))
			leave_keeper();
		else
			rings_announce_to(HOLDER_KEEPER, &self.keeper);
	}
	rings_announce(HOLDER_KEEPER);
}

static void take_welcome(int refusal, int rules_fd)
{
	if (refusal) {
		wire_send(descriptor_use(&self.keeper), WIRE_STOP, 0, NULL, 0, -1);
		self.error = -refusal;
		agent_control->membership = MEMBERSHIP_RELEASED;
		return;
	}
	if (rules_fd >= 0)
		pages_share_rules(rules_fd);
	self.hello.is_rejoin = true;
	self.is_welcomed = true;
	is_connected = true;
	stay_with_keeper();
}

static void listen_to_daemon(void)
{
	struct wire_header header;
	int passed_fd = -1;
	const int fd = descriptor_use(&self.socket);
	const ssize_t size = fd < 0 ? -EBADF : wire_receive(fd, &header, NULL, 0, &passed_fd);

	if (size >= 0 && header.kind == WIRE_WELCOME)
		take_welcome(header.value, passed_fd);
	else if (size == -EPROTONOSUPPORT)
		take_welcome(EPROTONOSUPPORT, -1);
	else if (size != -EAGAIN)
		disconnect(size < 0 ? (int)size : -EPROTO);
	if (passed_fd >= 0)
		close(passed_fd);
}

/* False if something is left because the daemon is not reading. */
static bool speak_to_daemon(void)
{
	const int fd = self.socket.fd;

	if (rings_announce(HOLDER_DAEMON))
		return false;
	if (atomic_exchange(&wants_nudge, false)) {
		/* Unread nudges would fill the socket, and leave a new ring no room. */
		struct pollfd room = {.fd = fd, .events = POLLOUT};

		if (poll(&room, 1, 0) > 0)
			wire_send(fd, WIRE_NUDGE, 0, NULL, 0, -1);
	}

	const uint32_t command = atomic_exchange(&command_asked, 0);

	if (command &&
	    wire_send(fd, (enum wire_kind)command, (int32_t)command_scope, NULL, 0, -1)) {
		command_asked = command;
		return false;
	}
	return true;
}

static bool settle(enum outcome result)
{
	uint32_t open = OUTCOME_OPEN;
	const bool was_open = atomic_compare_exchange_strong(&outcome, &open, result);

	if (was_open)
		futex_wake(&outcome);
	return was_open;
}

static void answer(_Atomic uint32_t *word, uint32_t value)
{
	if (atomic_exchange(word, value) != value)
		futex_wake(word);
}

/* Returns the ns until they are due again. */
static int64_t tick_listeners(void)
{
	int64_t soonest = CHECK_NS;

	for (const struct agent_listener *one = listeners; one < listeners_end; one++) {
		const int64_t ns = one->tick ? one->tick() : CHECK_NS;

		soonest = ns < soonest ? ns : soonest;
	}
	return soonest;
}

/* Does all that is asked, and returns how long to sleep. */
static int64_t serve(bool is_check_due)
{
	const uint32_t generation = agent_control->generation, flushes = flushes_asked;

	if (self.socket.fd >= 0)
		listen_to_daemon();
	if (self.socket.fd < 0 && (is_check_due || flushes != flushes_done))
		connect_to_daemon();
	if (is_check_due)
		stay_with_keeper();
	rings_serve(is_check_due);

	const bool is_behind = self.is_welcomed ? !speak_to_daemon() : self.socket.fd >= 0;
	const int64_t sleep_ns = tick_listeners();

	answer(&agent_page->status.link_applied, generation);
	if (!is_behind)
		answer(&flushes_done, flushes);
	if (self.is_welcomed)
		settle(OUTCOME_WELCOMED);
	return is_behind ? BUSY_RETRY_NS : sleep_ns;
}

static void serve_until_released(void)
{
	for (int64_t next_check = monotonic_ns() + CHECK_NS;;) {
		const uint32_t bell = agent_control->doorbell;
		const bool is_check_due = monotonic_ns() >= next_check;

		if (is_check_due)
			next_check = monotonic_ns() + CHECK_NS;

		const int64_t sleep_ns = serve(is_check_due);

		if (agent_control->membership == MEMBERSHIP_RELEASED)
			return;
		if (!self.hello.is_rejoin && self.socket.fd < 0)
			return;
		rings_populate();
		futex_wait(&agent_control->doorbell, bell, sleep_ns);
	}
}

static void *run_link(void *unused)
{
	const bool has_own_files = descriptors_make_private();

	is_link_thread = true;
	self.error = descriptor_keep(
		&self.page, wire_make_memory("gputrace-page", page_file_bytes(page_slots())));
	if (!self.error)
		self.error = pages_share(self.page.fd);
	if (!self.error) {
		agent_page->status.flags |= has_own_files ? STATUS_OWN_FILES : 0;
		has_page = true;
		connect_to_daemon();
		serve_until_released();
	}
	if (!settle(OUTCOME_FAILED)) {
		self.leave();
		tick_listeners();
	}
	disconnect(self.error);
	leave_keeper();
	descriptor_close(&self.page);
	answer(&flushes_done, flushes_asked);
	return unused;
}

/* Has the daemon say why this process runs untraced. There is no link thread to do it. */
static int report_no_page(int error)
{
	const int fd = wire_connect(agent_target.socket, false);

	if (fd >= 0) {
		wire_send(fd, WIRE_HELLO, -error, &self.hello, sizeof(self.hello), -1);
		close(fd);
	}
	return error;
}

int link_start(void (*leave)(void))
{
	/* The link thread of an earlier session is ending, and needs state_lock no more. */
	if (has_thread)
		pthread_join(thread, NULL);
	self = (struct link){.leave = leave, .socket.fd = -1, .keeper.fd = -1, .page.fd = -1};
	copy_text(self.hello.session, sizeof(self.hello.session), agent_target.session);
	identity_describe(&self.hello);
	outcome = OUTCOME_OPEN;
	has_page = false;

	const int error =
		spawn_with_stack(&thread, "gputrace-link", LINK_STACK_BYTES, run_link, NULL);

	has_thread = !error;
	if (error)
		return report_no_page(-error);
	/* It goes on without the daemon's answer, but not without the page. */
	while (!await_change(&outcome, OUTCOME_OPEN, AGENT_PATIENCE_NS))
		if (has_page)
			settle(OUTCOME_GIVEN_UP_ON);
	if (outcome == OUTCOME_GIVEN_UP_ON)
		agent_log(
			"the daemon was slow to answer, so this process's first calls went unseen");
	if (outcome != OUTCOME_FAILED)
		return 0;
	pthread_join(thread, NULL);
	has_thread = false;
	if (!has_page)
		return report_no_page(self.error);
	return self.error ? self.error : -ECONNREFUSED;
}

void link_forked(void)
{
	if (has_thread) {
		descriptor_close_inherited(&self.socket);
		descriptor_close_inherited(&self.keeper);
		descriptor_close_inherited(&self.page);
	}
	rings_announce_to(HOLDER_KEEPER, NULL);
	has_thread = false;
	is_connected = false;
	wants_nudge = false;
	flushes_done = flushes_asked;
	command_asked = 0;
	pthread_mutex_init(&command_lock, NULL);
}
