#include "agent/core/base/identity.h"

#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/socket.h>

#include "agent/core/base/environment.h"
#include "lib/abi/hash.h"
#include "lib/abi/launchers.h"

/* What the page shows, kept here too so that it outlives a detach. */
static _Atomic int32_t rank = -1, world_size;
static _Atomic uint32_t status_flags, apis_seen;
static _Atomic uint64_t job;
static _Atomic bool rank_is_offered;
static _Atomic uint32_t attempt, local_size;
static _Atomic pid_t parent; /* when it joined */

static int32_t small_number(const char *variable)
{
	const char *text = variable ? environment_value(variable) : NULL;
	char *end = NULL;
	const long value = text ? strtol(text, &end, 10) : -1;

	return text && !*end && value >= 0 && value < LIMIT_RANK ? (int32_t)value : -1;
}

static const struct launcher *find_launcher(void)
{
	for (size_t i = 0; i < LAUNCHER_COUNT; i++)
		if ((!launchers[i].only_if || environment_value(launchers[i].only_if)) &&
		    small_number(launchers[i].rank) >= 0)
			return &launchers[i];
	return NULL;
}

/* Of the first that is set, or -1. */
static int32_t first_number(const char *const *variables)
{
	while (*variables && small_number(*variables) < 0)
		variables++;
	return small_number(*variables);
}

static void learn_life(const struct launcher *launcher)
{
	const int32_t restarts = first_number(attempt_variables);
	const int32_t nodes = first_number(node_count_variables);
	const int32_t here = launcher ? small_number(launcher->local_size) : -1;

	parent = launcher ? getppid() : 0;
	attempt = restarts > 0 ? (uint32_t)restarts : 0;
	local_size = here > 0 ? (uint32_t)here : nodes == 1 ? LIMIT_RANK - 1 : nodes > 1;
}

static uint64_t random_key(void)
{
	uint64_t key;

	if (getrandom(&key, sizeof(key), GRND_NONBLOCK) != sizeof(key))
		key = (uint64_t)clock_ns(CLOCK_REALTIME) ^ (uint64_t)getpid() << 40;
	return key | 1;
}

/* MPICH's launcher names no job, but on a single node its one proxy tells jobs apart. */
static uint64_t proxy_of_single_node_job(void)
{
	struct ucred proxy = {0};
	socklen_t size = sizeof(proxy);

	if (small_number("PMI_FD") >= 0 &&
	    small_number("MPI_LOCALNRANKS") == small_number("PMI_SIZE"))
		getsockopt(small_number("PMI_FD"), SOL_SOCKET, SO_PEERCRED, &proxy, &size);
	return (uint64_t)proxy.pid;
}

static uint64_t job_of(const struct launcher *launcher)
{
	uint64_t hash = proxy_of_single_node_job();

	for (const char *const *variable = launcher->job; *variable; variable++) {
		const char *value = environment_value(*variable);

		hash = hash_bytes(value ? value : "", value ? strlen(value) : 0, hash);
	}
	return hash | 1;
}

static void read_command(char *command, size_t room)
{
	size_t size = read_small_file("/proc/self/cmdline", command, room);

	while (size > 0 && !command[size - 1])
		size--;
	for (size_t i = 0; i < size; i++)
		if (!command[i])
			command[i] = ' ';
}

void identity_describe(struct wire_hello *hello)
{
	const struct launcher *launcher = find_launcher();
	int32_t unset = -1;

	hello->key = random_key();
	hello->pid = getpid();
	gethostname(hello->host, sizeof(hello->host) - 1);
	read_command(hello->command, sizeof(hello->command));
	learn_life(launcher);
	if (!job)
		job = launcher ? job_of(launcher) : hello->key;
	if (launcher && atomic_compare_exchange_strong(&rank, &unset, small_number(launcher->rank)))
		world_size = small_number(launcher->size) > 0 ? small_number(launcher->size) : 0;
}

int32_t agent_rank(void)
{
	return rank < 0 ? 0 : rank;
}

void identity_publish(struct page *page)
{
	struct page_status *status = &page->status;

	page->life.attempt = attempt;
	page->life.local_size = local_size;
	status->job = job;
	status->rank = agent_rank();
	status->world_size = world_size;
	status->flags |= status_flags | (agent_was_attached() ? STATUS_ATTACHED : 0);
	status->apis_seen |= apis_seen;
}

void identity_publish_exit(struct page *page, int status)
{
	page->life.had_lost_parent = parent && parent != getppid();
	page->life.exit_status = 1 + (uint32_t)(status & 0xff);
}

void identity_forked(void)
{
	status_flags = apis_seen = 0;
}

void agent_set_rank(int32_t new_rank, int32_t new_world_size)
{
	rank_is_offered = false;
	rank = new_rank;
	world_size = new_world_size;
	if (agent_state == AGENT_TRACED)
		identity_publish(agent_page);
}

void agent_offer_rank(uint64_t group, int32_t offered, int32_t size)
{
	agent_lock(&state_lock);
	if (rank_is_offered && job == (group | 1) && offered != rank) {
		agent_set_rank(0, 0);
	} else if ((rank < 0 || rank_is_offered) && size > 1 && size > world_size) {
		job = group | 1;
		local_size = 1;
		agent_set_rank(offered, size);
		rank_is_offered = true;
	}
	agent_unlock(&state_lock);
}

void agent_set_status(enum page_status_flag flag, bool value)
{
	if (value)
		status_flags |= flag;
	else
		status_flags &= ~(uint32_t)flag;
	if (agent_state != AGENT_TRACED)
		return;
	if (value)
		agent_page->status.flags |= flag;
	else
		agent_page->status.flags &= ~(uint32_t)flag;
}

void identity_add_apis(uint32_t bits)
{
	apis_seen |= bits;
	if (agent_state == AGENT_TRACED)
		identity_publish(agent_page);
}

void agent_saw_api(enum api api)
{
	if (!(atomic_load_explicit(&apis_seen, memory_order_relaxed) & SOURCE_OF(api)))
		identity_add_apis(SOURCE_OF(api));
}
