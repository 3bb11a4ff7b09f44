/* Joining a session, leaving it, and starting afresh after a fork. */
#include <string.h>
#include <sys/mman.h>

#include "agent/core/core.h"
#include "lib/abi/paths.h"

static struct page_control idle_control;

pthread_mutex_t state_lock = PTHREAD_MUTEX_INITIALIZER;
_Atomic enum agent_state agent_state;
_Atomic uint32_t agent_epoch = 1;
struct page *agent_page;
struct rule_page *agent_rules;
struct page_control *_Atomic agent_control = &idle_control;

static _Atomic pid_t traced_pid;
static _Atomic bool was_attached;

/* Where to join. Read before main, since programs clear their environment; a fork inherits it. */
static struct {
	bool is_disabled;
	char socket[sizeof(((struct daemon_place *)NULL)->socket)];
	char root[PATH_MAX];
	char session[sizeof(((struct wire_hello *)NULL)->session)];
} target;

static void copy_text(char *to, size_t room, const char *text)
{
	const size_t length = strnlen(text, room - 1);

	memcpy(to, text, length);
	to[length] = '\0';
}

extern void *__libc_stack_end; /* where the kernel put argc, then argv, then the environment */

static void read_environment(void)
{
	if (!environ && !AGENT_LIBC_HAS_STARTED) /* It is about to set the same value. */
		environ = (char **)__libc_stack_end + *(const long *)__libc_stack_end + 2;

	const char *disable = environment_value("GPUTRACE_DISABLE");
	const char *root = environment_value("GPUTRACE_ROOT");

	target.is_disabled = disable && strcmp(disable, "0") != 0;
	copy_text(target.root, sizeof(target.root), root ? root : "");
	copy_text(target.session, sizeof(target.session), session_from_environment());
}

bool agent_enabled(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, read_environment);
	return !target.is_disabled;
}

bool agent_was_attached(void)
{
	return was_attached;
}

bool is_traced_process(void)
{
	return agent_state == AGENT_TRACED && traced_pid == getpid();
}

bool await_change(_Atomic uint32_t *word, uint32_t seen, int64_t timeout_ns)
{
	const int64_t deadline = monotonic_ns() + timeout_ns;

	for (; *word == seen && timeout_ns > 0; timeout_ns = deadline - monotonic_ns())
		futex_wait(word, seen, timeout_ns);
	return *word != seen;
}

/* Zeroed private memory that costs nothing until it is touched; at `at`, if that is not NULL. */
void *map_sparse(void *at, size_t size)
{
	void *memory =
		mmap(at, size, PROT_READ | PROT_WRITE,
		     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (at ? MAP_FIXED : 0), -1, 0);

	if (memory == MAP_FAILED)
		return NULL;
	madvise(memory, size, MADV_NOHUGEPAGE);
	madvise(memory, size, MADV_DONTDUMP);
	return memory;
}

/* The pages keep one address for ever, so no hook can be left holding a stale pointer. */
int map_page(int fd)
{
	if (!agent_rules)
		agent_rules = map_sparse(NULL, sizeof(*agent_rules));
	if (!agent_page)
		agent_page = map_sparse(NULL, sizeof(*agent_page));
	if (!agent_rules || !agent_page ||
	    mmap(agent_page, sizeof(*agent_page), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED,
		 fd, 0) == MAP_FAILED)
		return -ENOMEM;
	madvise(agent_page, sizeof(*agent_page), MADV_DONTDUMP);
	agent_control = &agent_page->control;
	identity_publish(&agent_page->status);
	names_publish_to(agent_page);
	return 0;
}

static void unshare_pages(void)
{
	names_publish_to(NULL);
	comms_forget();
	if (agent_page)
		map_sparse(agent_page, sizeof(*agent_page));
	if (agent_rules)
		map_sparse(agent_rules, sizeof(*agent_rules));
}

static int join(void)
{
	const int error =
		access(target.socket, F_OK) ? -errno : link_start(target.socket, target.session);

	if (error)
		unshare_pages();
	traced_pid = getpid();
	agent_state = error ? AGENT_UNTRACED : AGENT_TRACED;
	agent_epoch++;
	worker_start_if_needed();
	return error;
}

void join_once(void)
{
	/* Static, as the program's thread may have a small stack. The lock guards it. */
	static struct daemon_place place;

	if (agent_state != AGENT_UNTRIED)
		return;
	if (agent_enabled() && !target.socket[0] &&
	    !daemon_place_find(&place, target.root[0] ? target.root : NULL, true))
		copy_text(target.socket, sizeof(target.socket), place.socket);
	if (agent_enabled())
		join();
	else
		agent_state = AGENT_UNTRACED;
}

int agent_join_attached(const char *socket_path, const char *session)
{
	const int saved = errno;
	int error = -EALREADY;

	agent_enabled();
	pthread_mutex_lock(&state_lock);
	if (agent_state != AGENT_TRACED) {
		target.is_disabled = false;
		was_attached = true;
		copy_text(target.socket, sizeof(target.socket), socket_path);
		copy_text(target.session, sizeof(target.session), session);
		error = join();
	}
	pthread_mutex_unlock(&state_lock);
	errno = saved;
	return error;
}

void leave_session(void)
{
	worker_stop();
	runtimes_released();

	pthread_mutex_lock(&state_lock);
	agent_state = AGENT_UNTRACED;
	agent_epoch++;
	rings_free(false);
	unshare_pages();
	pthread_mutex_unlock(&state_lock);
}

static void before_fork(void)
{
	pthread_mutex_lock(&state_lock);
	pthread_mutex_lock(&names_lock);
	pthread_mutex_lock(&maps_lock);
	urcu_bp_before_fork();
}

static void unlock_after_fork(void)
{
	pthread_mutex_unlock(&maps_lock);
	pthread_mutex_unlock(&names_lock);
	pthread_mutex_unlock(&state_lock);
}

static void in_parent(void)
{
	urcu_bp_after_fork_parent();
	unlock_after_fork();
}

/* The child is a process of its own, which joins if and when it uses a runtime. */
static void in_child(void)
{
	const int saved = errno;

	urcu_bp_after_fork_child();
	unlock_after_fork();
	if (agent_state == AGENT_TRACED) {
		agent_state = AGENT_UNTRIED;
		rings_free(true);
		unshare_pages();
	}
	agent_epoch++;
	link_forked();
	threads_forked();
	names_forked();
	identity_forked();
	subscriptions_forked();
	runtimes_forked();
	errno = saved;
}

__attribute__((constructor)) static void set_up(void)
{
	const int saved = errno;

	agent_enabled();
	pthread_atfork(before_fork, in_parent, in_child);
	watch_for_ending();
	errno = saved;
}
