/*
 * Each peer with held messages has a queue, so that nothing overtakes them, whatever its tag or
 * communicator. The courier thread sends the head of a queue when it is due, and then polls the
 * library until the copy may be freed.
 */
#include "agent/mpi/backend/outbox.h"

#include <stdlib.h>

#include "agent/core/base/names.h"
#include "agent/core/runtime.h"
#include "lib/abi/futex.h"

#define POLL_NS (100 * NS_PER_US)
/* Often enough for `hang` to see that the messages are still on their way. */
#define REFRESH_NS (100 * NS_PER_MS)
#define SENDS_PER_TEST 64

struct parcel {
	struct parcel *next;
	struct delay delay;
	struct envelope envelope;
	int dest;
	MPI_Comm comm;
	MPI_Request request;
	MPI_Request stand_in; /* the program's request, if the send is synchronous; or else null */
	size_t cost;
	int size;
	char bytes[];
};

struct parcels {
	struct parcel *first, *last;
};

struct queue {
	struct queue *next;
	int32_t peer;
	struct parcels parcels; /* never empty */
};

enum courier_state {
	COURIER_FORBIDDEN,
	COURIER_ALLOWED,
	COURIER_RUNS,
	COURIER_DELIVERS_AND_ENDS,
	COURIER_SENDS_AND_ENDS,
};

/* Guards the queues and the courier's state. Only the courier takes a parcel off a queue. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct queue *queues;
static enum courier_state state;
static pthread_t courier;
static _Atomic size_t used_bytes;
static int largest_tag;

static void parcels_add(struct parcels *parcels, struct parcel *parcel)
{
	parcel->next = NULL;
	*(parcels->first ? &parcels->last->next : &parcels->first) = parcel;
	parcels->last = parcel;
}

static struct parcel *parcels_take(struct parcels *parcels)
{
	struct parcel *parcel = parcels->first;

	parcels->first = parcel->next;
	return parcel;
}

static void free_parcel(struct parcel *parcel)
{
	used_bytes -= parcel->cost;
	free(parcel);
}

/* The link to the peer's queue, which points to NULL if it has none. The caller holds the lock. */
static struct queue **find_queue(int32_t peer)
{
	struct queue **link = &queues;

	while (*link && (*link)->peer != peer)
		link = &(*link)->next;
	return link;
}

static bool holds_for(int32_t peer)
{
	if (!(faults_armed() & FAULTS_HOLDS_MESSAGES))
		return false;
	pthread_mutex_lock(&lock);
	const bool holds = *find_queue(peer);

	pthread_mutex_unlock(&lock);
	return holds;
}

/* The courier */

static bool has_stand_in(const struct parcel *parcel)
{
	return parcel->stand_in != MPI_REQUEST_NULL;
}

static void send_parcel(struct parcel *parcel)
{
	if ((has_stand_in(parcel) ? pmpi.Issend : pmpi.Isend)(
		    parcel->bytes, parcel->size, MPI_PACKED, parcel->dest, parcel->envelope.tag,
		    parcel->comm, &parcel->request) == MPI_SUCCESS)
		return;
	agent_log("the MPI library refused a delayed message to rank %d", parcel->envelope.peer);
	parcel->request = MPI_REQUEST_NULL;
}

/*
 * Sends one message of each queue whose head is due. Returns the ns until there is more to send.
 * The caller holds the lock, which this drops around each send; the parcel stays at the head of its
 * queue meanwhile, so that no sender passes it.
 */
static int64_t send_due(struct parcels *sent)
{
	int64_t sleep_ns = REFRESH_NS;

	for (struct queue **link = &queues; *link;) {
		struct queue *queue = *link;
		const int64_t left = faults_delay_left(queue->parcels.first->delay);

		sleep_ns = left < sleep_ns ? left : sleep_ns;
		if (!left) {
			struct parcel *parcel = queue->parcels.first;

			pthread_mutex_unlock(&lock);
			send_parcel(parcel);
			pthread_mutex_lock(&lock);
			parcels_add(sent, parcels_take(&queue->parcels));
		}
		if (queue->parcels.first) {
			link = &queue->next;
		} else {
			*link = queue->next;
			free(queue);
		}
	}
	if (!queues)
		faults_set_reason(FAULTS_HOLDS_MESSAGES, false);
	return sleep_ns;
}

/* Tests some of the sends, oldest first; those that are not done go to the back. */
static bool free_delivered(struct parcels *sent)
{
	const struct parcel *last = sent->last;
	bool has_freed = false, is_last = !sent->first;

	for (int i = 0; i < SENDS_PER_TEST && !is_last; i++) {
		struct parcel *parcel = parcels_take(sent);
		int done = 0;

		is_last = parcel == last;
		if (pmpi.Test(&parcel->request, &done, MPI_STATUS_IGNORE) == MPI_SUCCESS && !done) {
			parcels_add(sent, parcel);
			continue;
		}
		if (has_stand_in(parcel))
			pmpi.Grequest_complete(parcel->stand_in);
		free_parcel(parcel);
		has_freed = true;
	}
	return has_freed;
}

/* The library may still read the copies, so they stay. */
static void abandon(struct parcels *sent)
{
	while (sent->first) {
		struct parcel *parcel = parcels_take(sent);

		if (parcel->request != MPI_REQUEST_NULL)
			pmpi.Request_free(&parcel->request);
	}
}

/*
 * Shows the held messages in `waits`, so that `hang` does not take their receivers for deadlocked.
 * With none, the courier must not pass for a thread that could yet call MPI. The caller holds the
 * lock.
 */
static void show_queues(struct agent_thread *thread)
{
	struct wait_target *targets = agent_wait_targets(thread);
	uint32_t count = 0;

	for (const struct queue *queue = queues; queue && count < LIMIT_WAIT_TARGETS;
	     queue = queue->next)
		target_put(&targets[count++],
			   target_of(TARGET_SEND, queue->parcels.first->envelope));
	if (count) {
		agent_wait_begin(thread, API_MPI, AGENT_NAME("delayed_send"), 0, 0, count);
	} else {
		agent_wait_begin(thread, API_NONE, NAME_NONE, 0, 0, 0);
		agent_wait_end(thread);
	}
}

static void *run_courier(void *unused)
{
	struct parcels sent = {0};

	mpi_self.frame = FRAME_ALL_NESTED;
	for (;;) {
		const uint32_t news = faults_news;
		struct agent_thread *thread = agent_thread();
		const bool has_freed = free_delivered(&sent);

		pthread_mutex_lock(&lock);
		const int64_t sleep_ns = send_due(&sent);
		const bool ends = !queues && (state == COURIER_SENDS_AND_ENDS ||
					      (state == COURIER_DELIVERS_AND_ENDS && !sent.first));

		if (thread)
			show_queues(thread);
		pthread_mutex_unlock(&lock);
		if (ends)
			break;
		if (sleep_ns && !(has_freed && sent.first))
			futex_wait(&faults_news, news,
				   sent.first && sleep_ns > POLL_NS ? POLL_NS : sleep_ns);
	}
	free_delivered(&sent);
	abandon(&sent);
	return unused;
}

void outbox_open(void)
{
	const int *bound = NULL;
	int found = 0, level = MPI_THREAD_SINGLE;

	pmpi.Query_thread(&level);
	pmpi.Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, &bound, &found);
	if (!found || level != MPI_THREAD_MULTIPLE)
		return;
	largest_tag = *bound;
	state = COURIER_ALLOWED;
	agent_set_status(STATUS_SENDS_LATER, true);
}

void outbox_close(bool delivered)
{
	pthread_mutex_lock(&lock);
	const bool runs = state == COURIER_RUNS;

	if (runs)
		state = delivered ? COURIER_DELIVERS_AND_ENDS : COURIER_SENDS_AND_ENDS;
	else if (state == COURIER_ALLOWED)
		state = COURIER_FORBIDDEN;
	pthread_mutex_unlock(&lock);
	if (runs) {
		futex_bump(&faults_news);
		pthread_join(courier, NULL);
	}
}

/* The senders */

/* Starts the courier on first use. */
static bool has_courier(void)
{
	pthread_mutex_lock(&lock);
	if (state == COURIER_ALLOWED) {
		state = agent_spawn(&courier, "gputrace-delay", run_courier, NULL)
				? COURIER_FORBIDDEN
				: COURIER_RUNS;
		agent_set_status(STATUS_SENDS_LATER, state == COURIER_RUNS);
	}
	const bool runs = state == COURIER_RUNS;

	pthread_mutex_unlock(&lock);
	return runs;
}

static struct parcel *new_parcel(int size)
{
	const size_t cost = sizeof(struct parcel) + (size_t)size;
	const bool has_room = atomic_fetch_add(&used_bytes, cost) + cost <= LIMIT_DELAYED_BYTES;
	struct parcel *parcel = has_room ? malloc(cost) : NULL;

	if (parcel)
		*parcel = (struct parcel){.cost = cost, .stand_in = MPI_REQUEST_NULL};
	else
		used_bytes -= cost;
	return parcel;
}

/* NULL if there is no room, or if the real call is to refuse the arguments. */
static struct parcel *pack(const struct outgoing *message)
{
	const struct envelope envelope = message->envelope;
	int size = 0;

	if (envelope.tag < 0 || envelope.tag > largest_tag || message->count < 0 ||
	    !message->type || message->type == MPI_DATATYPE_NULL)
		return NULL;

	const bool may_fit =
		message->count <= (int64_t)LIMIT_DELAYED_BYTES &&
		bytes_of(message->count, message->type) <= (int64_t)LIMIT_DELAYED_BYTES;

	if (may_fit &&
	    pmpi.Pack_size((int)message->count, message->type, message->comm, &size) != MPI_SUCCESS)
		return NULL;

	struct parcel *parcel = may_fit ? new_parcel(size) : NULL;

	if (!parcel) {
		agent_log("no room for a copy of a delayed message: its sender waits instead");
		return NULL;
	}
	if (size && pmpi.Pack(message->buf, (int)message->count, message->type, parcel->bytes, size,
			      &parcel->size, message->comm) != MPI_SUCCESS) {
		free_parcel(parcel);
		return NULL;
	}
	parcel->envelope = envelope;
	parcel->dest = message->dest;
	parcel->comm = message->comm;
	return parcel;
}

static int query_stand_in(void *unused, MPI_Status *status)
{
	(void)unused;
	return pmpi.Status_set_cancelled(status, 0);
}

static int free_stand_in(void *unused)
{
	(void)unused;
	return MPI_SUCCESS;
}

static int cancel_stand_in(void *unused, int is_complete)
{
	(void)is_complete;
	return free_stand_in(unused);
}

/* A stand-in's callbacks need nothing of the parcel, so either may end first. */
static bool post(struct parcel *parcel, bool needs_stand_in, MPI_Request *stand_in)
{
	struct queue *fresh = calloc(1, sizeof(*fresh));

	if (!fresh ||
	    (needs_stand_in && pmpi.Grequest_start(query_stand_in, free_stand_in, cancel_stand_in,
						   NULL, &parcel->stand_in) != MPI_SUCCESS)) {
		free(fresh);
		free_parcel(parcel);
		return false;
	}
	*stand_in = parcel->stand_in;
	fresh->peer = parcel->envelope.peer;

	pthread_mutex_lock(&lock);
	struct queue **link = find_queue(fresh->peer);
	const bool is_head = !*link;

	if (is_head)
		*link = fresh;
	parcels_add(&(*link)->parcels, parcel);
	faults_set_reason(FAULTS_HOLDS_MESSAGES, true);
	pthread_mutex_unlock(&lock);
	if (is_head)
		futex_bump(&faults_news);
	else
		free(fresh);
	return true;
}

/* A slow link to one peer must not stall the transfers with the others, so this drives them. */
static void pass_time(int64_t most_ns)
{
	const uint32_t news = faults_news;
	int found;

	pmpi.Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_SELF, &found, MPI_STATUS_IGNORE);
	futex_wait(&faults_news, news, most_ns < POLL_NS ? most_ns : POLL_NS);
}

static void hold(const struct outgoing *message, struct delay delay)
{
	target_put(call_targets(), target_of(TARGET_SEND, message->envelope));
	for (int64_t left;
	     (left = faults_delay_left(delay)) || holds_for(message->envelope.peer);) {
		/* Anew each time, for `hang` to see that the wait will end. */
		agent_wait_begin(&agent_self, API_MPI, message->name, message->start, 0, 1);
		pass_time(left ? left : POLL_NS);
	}
}

void outbox_hold_sender(const struct outgoing *message, int64_t now)
{
	if (message->envelope.peer >= 0)
		hold(message, faults_delay_message(message->envelope.peer, now));
}

static bool offer(enum send_mode mode, const struct outgoing *message)
{
	const struct delay delay = faults_delay_message(message->envelope.peer, monotonic_ns());

	if (!faults_delay_left(delay) && !holds_for(message->envelope.peer))
		return false;

	/* MPICH can miss a message that another thread sends to the process itself. */
	const bool may_copy =
		mode != SEND_SYNCHRONOUS && message->envelope.peer != world.comm->rank;
	struct parcel *parcel = may_copy && has_courier() ? pack(message) : NULL;

	if (parcel) {
		parcel->delay = delay;
		if (post(parcel, mode == SEND_SYNCHRONOUS_REQUEST, message->stand_in))
			return true;
	}
	hold(message, delay);
	return false;
}

bool outbox_offer(enum send_mode mode, const struct outgoing *message)
{
	const int saved = errno;
	const bool taken = message->envelope.peer >= 0 && offer(mode, message);

	errno = saved;
	return taken;
}

void outbox_flush(void)
{
	while (faults_armed() & FAULTS_HOLDS_MESSAGES)
		futex_wait(&faults_news, faults_news, POLL_NS);
}

static bool holds_on(MPI_Comm comm)
{
	bool holds = false;

	pthread_mutex_lock(&lock);
	for (const struct queue *queue = queues; queue && !holds; queue = queue->next)
		for (const struct parcel *parcel = queue->parcels.first; parcel && !holds;
		     parcel = parcel->next)
			holds = parcel->comm == comm;
	pthread_mutex_unlock(&lock);
	return holds;
}

void outbox_flush_comm(MPI_Comm comm)
{
	while (holds_on(comm))
		pass_time(POLL_NS);
}
