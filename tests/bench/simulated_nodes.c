/*
 * simulated_nodes NODES RANKS-PER-NODE KERNELS [STEPS]
 *
 * Stands in for `gputrace cluster`, its relays and their daemons, until its input ends. Each rank
 * has run KERNELS kernels and talks to four others; all wait in a collective for the last one.
 * Every report is new to the head, as a busy job's is. There are totals, but no events to fetch
 * unless STEPS is given: then the ranks have run that many steps of a solver, and rank 5 is slow.
 */
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "lib/archive/node_record.h"
#include "lib/base/memory.h"
#include "lib/client/channel.h"
#include "lib/client/client.h"
#include "lib/client/relay.h"
#include "lib/mistakes/note.h"
#include "lib/totals/summary_count.h"
#include "lib/waits/live_codec.h"
#include "tests/bench/made_solver.h"

#define LAUNCHES 20
#define NEIGHBOURS 4
#define STEPS_PER_BLOCK 5
#define STUCK_NS (30 * NS_PER_S)

struct simulated {
	struct node_record record;
	/* In their stored forms from the start: real nodes would encode side by side. */
	struct buffer summary, live, tally, blocks;
};

static int32_t world_size;
static long ranks_per_node, kernel_count;

/* Each gets one message from the rank, and sends it one. */
static int32_t neighbour(int32_t rank, size_t which)
{
	const int32_t steps[NEIGHBOURS] = {1, world_size - 1, 64, 64 * world_size - 64};

	return (rank + steps[which]) % world_size;
}

static void add_totals(struct summary *summary, const struct process_info *process)
{
	struct row_key key = {.rank = process->rank, .api = API_CUDA, .table = TABLE_KERNELS};
	struct event event;
	char name[64];

	for (long kernel = 0; kernel < kernel_count; kernel++) {
		snprintf(name, sizeof(name), "kernel_%ld(float*, float const*, int)", kernel);
		key.name = name_pool_text(&summary->names, name);

		struct row *row = summary_row(summary, key);

		/* The shortest and then the longest, so that the histogram grows only once. */
		for (int launch = LAUNCHES; launch > 0; launch--) {
			const uint64_t ns = (kernel + 1) * (10000 + 500 * (launch % LAUNCHES) +
							    process->rank % 100);

			add_durations(row, 1, ns, ns);
		}
		summary->events += LAUNCHES;
	}
	event = (struct event){.type = EVENT_SEND,
			       .api = API_MPI,
			       .dur = 2000,
			       .name = name_pool_text(&summary->names, "MPI_Send"),
			       .process = process,
			       .field[MESSAGE_BYTES].integer = 4096};
	for (size_t i = 0; i < NEIGHBOURS; i++) {
		event.field[MESSAGE_PEER].integer = neighbour(process->rank, i);
		summary_add(summary, &event);
	}
}

/* What `hang` asks for to find unreceived messages. Those within a node have cancelled out. */
static void add_tally(struct buffer *tally, int32_t rank)
{
	struct note note = {.job = 1, .rank = rank, .number = 1};

	for (size_t i = 0; i < 2 * (size_t)NEIGHBOURS; i++) {
		note.kind = i % 2 ? NOTE_SENT : NOTE_RECEIVED;
		note.peer = neighbour(rank, i / 2);
		if (note.peer / ranks_per_node != rank / ranks_per_node)
			note_put(tally, &note);
	}
	note_put(tally,
		 &(struct note){.kind = NOTE_RANK, .job = 1, .rank = rank, .size = world_size});
}

static void add_live(struct live_state *state, const struct process_info *process)
{
	const bool is_culprit = process->rank == world_size - 1;
	const struct name *call = name_pool_text(&state->names, "MPI_Allreduce");
	char members[32];

	snprintf(members, sizeof(members), "0-%d", world_size - 1);

	struct live_target target = {.kind = TARGET_COLLECTIVE, .name = call, .seq = 100};
	struct live_thread thread = {.tid = process->pid,
				     .flags = is_culprit ? 0 : WAIT_IN_CALL,
				     .api = API_MPI,
				     .call = call,
				     .range = &name_empty,
				     .age_ns = STUCK_NS,
				     .quiet_ns = STUCK_NS,
				     .targets = &target,
				     .target_count = !is_culprit};
	struct live_comm world = {.api = API_MPI,
				  .size = (uint32_t)world_size,
				  .entered = target.seq - is_culprit,
				  .members = name_pool_text(&state->names, members)};

	for (size_t i = 0; i < COMM_RECENT; i++)
		world.recent[i] = call;
	live_add_process(state, &(struct live_process){.info = *process,
						       .world_size = world_size,
						       .flags = STATUS_MPI_STARTED,
						       .threads = &thread,
						       .thread_count = 1,
						       .comms = &world,
						       .comm_count = 1});
}

static void add_blocks(struct summary *summary, const struct buffer *stored)
{
	struct reader blocks = reader_of(stored->data, stored->size);
	struct block_decoder decoder = {0};
	SCOPED_BUFFER block = {0};
	struct block_header header;

	while (reader_left(&blocks) && !block_take(&blocks, &header, &block) &&
	       !block_open(&decoder, &header, block.data + BLOCK_HEADER_BYTES))
		summary_add_block(summary, &decoder);
	block_decoder_free(&decoder);
}

static void make_node(struct simulated *node, unsigned number)
{
	struct summary *summary = summary_new();
	struct live_state live = {0};

	node->record.origin = number;
	snprintf(node->record.host, sizeof(node->record.host), "node%04u", number);
	for (long i = 0; i < ranks_per_node; i++) {
		const int32_t rank = (int32_t)((number - 1) * ranks_per_node + i);
		const struct process_info process = {
			.key = 2 * (uint64_t)rank + 1,
			.job = 1,
			.rank = rank,
			.pid = 1000 + (int32_t)i,
			.host = name_pool_text(&summary->names, node->record.host),
			.command = name_pool_text(&summary->names, "./simulated")};

		if (kernel_count)
			add_totals(summary, &process);
		add_live(&live, &process);
		add_tally(&node->tally, rank);
	}
	add_blocks(summary, &node->blocks);
	summary_encode(summary, PARTS_ALL, &node->summary);
	summary_free(summary);
	live_encode(&live, &node->live);
	live_free(&live);
}

/* Gives each node its blocks, one for every few steps. */
static void run_solver(struct simulated *nodes, long steps)
{
	struct store_snapshot snapshot;
	struct store_reader reader;
	uint64_t missing;

	begin_run(world_size, (int)ranks_per_node);
	open_world();
	for (long step = 1; step <= steps; step++) {
		solver_step(5);
		if (step % STEPS_PER_BLOCK == 0 || step == steps)
			store_run();
	}
	store_snapshot(run.task.store, 0, SIZE_MAX, &snapshot);
	store_reader_open(&reader, &snapshot, store_snapshot_start(&snapshot));
	while (store_read(&reader, &missing) == STORE_BLOCK) {
		struct simulated *node = &nodes[reader.header.origin];

		block_header_write(buffer_reserve(&node->blocks, BLOCK_HEADER_BYTES),
				   &reader.header);
		node->blocks.size += BLOCK_HEADER_BYTES;
		buffer_append(&node->blocks, reader.payload.data, reader.payload.size);
		node->record.sequence += reader.header.event_count;
	}
	store_reader_close(&reader);
	store_snapshot_free(&snapshot);
	end_run();
}

/* The question and the answer are those of fs/daemon/cluster/excerpt/pages.c. */
static void put_excerpt(const struct simulated *node, const char *question, struct buffer *body)
{
	struct reader blocks = reader_of(node->blocks.data, node->blocks.size);
	SCOPED_BUFFER block = {0};
	struct block_header header;
	char *rest = strchr(question, ' ');
	const uint64_t end = strtoull(rest, &rest, 10);
	const int64_t from_ns = strtoll(rest, &rest, 10), to_ns = strtoll(rest, NULL, 10);

	put_signed(body, from_ns);
	put_number(body, end);
	while (reader_left(&blocks) && !block_take(&blocks, &header, &block))
		if (header.last_ns >= from_ns && header.first_ns <= to_ns)
			buffer_append(body, block.data, block.size);
}

static void greet(struct channel *relay, const struct simulated *node, unsigned peer)
{
	struct buffer body = {0};

	put_number(&body, 0);
	node_record_put(&body, &node->record);
	channel_put(relay, RELAY_HELLO, peer, body.data, body.size);
	body.size = 0;
	put_clock_sample(&body, &(struct clock_sample){.low_ns = -5000, .high_ns = 5000});
	channel_put(relay, RELAY_CLOCK, peer, body.data, body.size);
	buffer_free(&body);
}

static void put_report(struct simulated *node, unsigned parts, struct buffer *body)
{
	SCOPED_BUFFER wanted = {0};

	summary_select(reader_of(node->summary.data, node->summary.size), parts, &wanted);
	node->record.sequence++;
	node->record.summary = wanted;
	node->record.live = parts & PART_LIVE ? node->live : (struct buffer){0};
	put_number(body, parts);
	node_record_put(body, &node->record);
	put_bytes(body, node->tally.data, parts & PART_TALLY ? node->tally.size : 0);
}

static void answer(struct channel *relay, struct simulated *node, const struct frame *question)
{
	const char *words = (const char *)question->body.at;
	const enum ask ask = (enum ask)words[0];
	struct buffer body = {0};

	put_number(&body, ask);
	put_number(&body, 0);
	if (ask == ASK_RECORD)
		put_report(node, (unsigned)strtoul(words + 1 + strlen(words + 1) + 1, NULL, 10),
			   &body);
	if (ask == ASK_EXCERPT)
		put_excerpt(node, words + 1 + strlen(words + 1) + 1, &body);
	for (int i = 0; ask == ASK_BLOCKS && i < 2; i++)
		put_number(&body, node->record.sequence);
	channel_put(relay, RELAY_ANSWER, question->peer, body.data, body.size);
	buffer_free(&body);
}

static int serve(struct channel *command, struct channel *relay, struct simulated *nodes)
{
	struct pollfd watched[] = {
		{STDIN_FILENO, POLLIN, 0}, {command->fd, POLLIN, 0}, {relay->fd, 0, 0}};
	struct frame frame;
	struct failure why;
	int got;

	while ((got = channel_get(command, &frame)) >= 0) {
		if (got) {
			dprintf(STDOUT_FILENO, "%.*s\n", (int)reader_left(&frame.body),
				frame.body.at);
			continue;
		}
		/* As real nodes' answers do, the first arrive while the others are being made. */
		while (relay->out.size < MIB && channel_get(relay, &frame) > 0)
			answer(relay, &nodes[frame.peer], &frame);
		watched[2].events = channel_has_output(relay) ? POLLOUT : POLLIN;
		channel_flush(relay);
		poll(watched, COUNT_OF(watched), -1);
		if (watched[0].fd >= 0 && watched[0].revents) {
			watched[0].fd = -1;
			channel_put(command, CLUSTER_NOTICE, 0, "", 0);
			channel_flush(command);
		}
	}
	return channel_result(command, &why) ? puts(why.text), EXIT_FAILURE : EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
	static struct daemon_place place;
	static struct channel command, relay;
	static struct simulated *nodes;
	const unsigned count = argc == 4 || argc == 5 ? (unsigned)strtoul(argv[1], NULL, 10) : 0;
	const char *session = session_from_environment();
	struct failure why = {"usage: simulated_nodes NODES RANKS-PER-NODE KERNELS [STEPS]"};
	struct frame origin;

	if (!count || daemon_place_find(&place, NULL, false) ||
	    (command.fd = client_begin(&place, WORDS("cluster", session), &why)) < 0 ||
	    channel_get(&command, &origin) <= 0 ||
	    (relay.fd = client_begin(&place, WORDS("relay", session), &why)) < 0) {
		puts(why.text);
		return EXIT_FAILURE;
	}
	ranks_per_node = strtol(argv[2], NULL, 10);
	kernel_count = strtol(argv[3], NULL, 10);
	world_size = (int32_t)(count * ranks_per_node);
	nodes = must_calloc(count + 1, sizeof(*nodes));
	channel_put(&relay, RELAY_SIZE, count + 1, "", 0);
	if (argc == 5)
		run_solver(nodes, strtol(argv[4], NULL, 10));
	for (unsigned peer = 1; peer <= count; peer++) {
		make_node(&nodes[peer], peer);
		greet(&relay, &nodes[peer], peer);
	}
	fcntl(command.fd, F_SETFL, O_NONBLOCK);
	fcntl(relay.fd, F_SETFL, O_NONBLOCK);
	return serve(&command, &relay, nodes);
}
