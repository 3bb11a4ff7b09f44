/*
 * made_session FOLDER RANKS STEPS SECONDS [NAME]
 *
 * Adds a made-up job that is too large or too long for a test machine to the store in a session's
 * FOLDER. Rank 1 works twice as long as its peers. With a NAME, the job also has more of everything
 * than a report has room for, and all its texts begin with that name.
 */
#include "tests/bench/made_solver.h"

#define RANKS_PER_NODE 8
#define DEVICES 4
#define CROWD 3000
#define STACK_DEPTH 12

static const char *prefix;

static const struct name *crowded_name(int number)
{
	SCOPED char *text = must_format("%s %d", prefix, number);

	return made_name(text);
}

static void add_action(int rank, enum process_action action)
{
	const struct process_info *info = &run.ranks[rank].info;

	call_until(rank, "", 0,
		   (struct event){.type = EVENT_PROCESS,
				  .field = {[PROCESS_ACTION] = {action},
					    [PROCESS_HOST] = {.text = info->host},
					    [PROCESS_COMMAND] = {.text = info->command},
					    [PROCESS_CALL] = {.text = &name_empty}}});
}

static void add_sample(int rank, int number)
{
	SCOPED_BUFFER stack = {0};

	for (int depth = 0; depth < STACK_DEPTH; depth++)
		buffer_printf(&stack, "%s%s", depth ? ";" : "",
			      crowded_name(number % (1 << depth))->text);
	emit(rank, prefix, run.ranks[rank].now, run.ranks[rank].now + US,
	     (struct event){.type = EVENT_SAMPLE,
			    .field = {[SAMPLE_STACK] = {.text = made_name(buffer_text(&stack))},
				      [SAMPLE_COUNT] = {1}}});
}

static void add_crowd(int step, int steps)
{
	for (int number = step; number < CROWD; number += steps) {
		const int rank = number % run.size;
		const char *name = run.site = crowded_name(number)->text;
		const int64_t start = run.ranks[rank].now;

		launch(rank, 0, name, 20 * US, 0);
		synchronize(rank, 0);
		call_until(rank, name, run.ranks[rank].now + US, call_of(API_CUDA, CALL_BYTES, 0));
		emit(rank, name, start, run.ranks[rank].now,
		     (struct event){.type = EVENT_RANGE, .api = API_USER});
		call_until(rank, crowded_name(number % 40)->text, 0,
			   (struct event){.type = EVENT_COUNTER,
					  .api = API_USER,
					  .field = {[COUNTER_VALUE] = {.real = number * 1e300}}});
		add_sample(rank, number);
	}
	run.site = prefix;
	for (int from = step; from < run.size; from += steps)
		FOR_EACH_RANK(to)
			pass(from, to, US);
}

/* Of the first node's, as its daemon would read them. Rank 1's is hot. */
static void add_devices(void)
{
	const struct process_info daemon = {UINT32_MAX,		  0,	      -1, 1,
					    run.ranks->info.host, &name_empty};

	for (int device = 0; device < DEVICES; device++, run.pending[0]++)
		block_add_event(
			run.encoders,
			&(struct event){
				.type = EVENT_DEVICE,
				.ts = run.ranks->now,
				.name = made_name("Made-up GPU"),
				.process = &daemon,
				.field = {[DEVICE_HOST] = {.text = daemon.host},
					  [DEVICE_NUMBER] = {device},
					  [DEVICE_BUS] = {.text = made_name((char[]){
								  (char)('0' + device), 0})},
					  [DEVICE_UUID] = {.text = &name_empty},
					  [DEVICE_RANKS] = {.text = made_name((char[]){
								    (char)('0' + device), 0})},
					  [DEVICE_TEMP_C] = {1 + (device == 1 ? 90 : 50)},
					  [DEVICE_THROTTLE] = {.text = &name_empty}}});
}

int main(int argc, char **argv)
{
	REQUIRE(argc == 5 || argc == 6);

	const int ranks = (int)strtol(argv[2], NULL, 10), steps = (int)strtol(argv[3], NULL, 10);
	const int64_t step_ns = strtol(argv[4], NULL, 10) * NS_PER_S / steps;
	struct failure why;

	prefix = argv[5];
	begin_run(ranks, RANKS_PER_NODE);
	store_close(run.task.store);
	REQUIRE(!store_open(&run.task.store, argv[1], &(struct store_cursor){0}, keep_report, NULL,
			    &why));
	FOR_EACH_RANK(rank) {
		SCOPED char *host = must_format("%s%d", prefix ?: "node", rank / RANKS_PER_NODE);

		run.ranks[rank].info.host = made_name(host);
		run.ranks[rank].info.command = made_name(prefix ?: "./solver --made-up");
		add_action(rank, PROCESS_JOIN);
	}
	run.site = prefix ?: "solver.c:88";
	open_world();
	for (int step = 0; step < steps; step++) {
		FOR_EACH_RANK(rank)
			work(rank, rank == 1 ? step_ns : step_ns / 2);
		if (prefix)
			add_crowd(step, steps);
		else if (step % (1 + steps / 200) == 0)
			add_devices();
		solver_step(-1);
	}
	close_world();
	FOR_EACH_RANK(rank)
		add_action(rank, PROCESS_LEAVE);
	store_run();
	end_run();
	return 0;
}
