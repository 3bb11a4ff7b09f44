/* Prints graph.dot or metrics of a job that is larger than a test machine can run. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "lib/abi/clock.h"
#include "tests/views/made_up.h"

static void add_messages(struct summary *summary, const char *pattern, int32_t rank, int32_t ranks)
{
	const int32_t side = (int32_t)sqrt(ranks);

	if (!strcmp(pattern, "all")) {
		for (int32_t peer = 0; peer < ranks; peer++)
			add_send(summary, rank, peer, 1024 + rank * peer);
		return;
	}
	add_send(summary, rank, (rank + 1) % ranks, 1 << 20);
	add_send(summary, rank, (rank + ranks - 1) % ranks, 1 << 18);
	if (!strcmp(pattern, "mesh") && rank + side < ranks) {
		add_send(summary, rank, rank + side, 1 << 16);
		add_send(summary, rank + side, rank, 1 << 16);
	}
}

int main(int argc, char **argv)
{
	if (argc != 5) {
		fputs("usage: made_up_job graph|metrics ring|mesh|all RANKS KERNEL\n", stderr);
		return 2;
	}

	const int32_t ranks = (int32_t)strtol(argv[3], NULL, 10);
	struct summary *summary = summary_new();
	const struct view view = {"s1", summary, ALL_RANKS, 0, NULL};
	struct buffer out = {0};

	add_command(summary, "start", 0);
	for (int32_t rank = 0; rank < ranks; rank++)
		add_action(summary, rank, PROCESS_JOIN, 0);
	for (int32_t rank = 0; rank < ranks; rank++) {
		add_kernel(summary, rank, argv[4], 400 * NS_PER_MS + rank);
		add_kernel(summary, rank, "residual", 20 * NS_PER_MS);
		add_messages(summary, argv[2], rank, ranks);
		add_collective(summary, rank, "MPI_Allreduce", 0, (10 + rank % 7) * 30 * NS_PER_MS);
		add_collective(summary, rank, "MPI_Bcast", 1 + rank % 2, NS_PER_MS);
	}
	if (ranks >= 4) {
		add_fault(summary, 0, 1, NS_PER_MS);
		add_fault(summary, 2, -1, 0);
		add_action(summary, ranks - 1, PROCESS_DIED, NS_PER_S);
	}
	add_command(summary, "stop", NS_PER_S);
	(strcmp(argv[1], "graph") ? render_metrics : render_graph)(&view, &out);
	fputs(buffer_text(&out), stdout);
	buffer_free(&out);
	summary_free(summary);
	return 0;
}
