/*
 * why_speed MILLIONS
 *
 * Stores a made-up run of that many million events, and makes `why` of it. Its 8 ranks launch
 * kernels, exchange halos and reduce, and one has a slow kernel. Prints `key value` lines.
 */
#include <sys/resource.h>

#include "tests/bench/made_solver.h"

#define RANKS 8

int main(int argc, char **argv)
{
	const int64_t steps =
		argc == 2 ? strtol(argv[1], NULL, 10) * 1000000 / (RANKS * SOLVER_EVENTS) : 0;
	SCOPED_BUFFER why = {0};
	struct analysis *analysis;
	struct rusage usage;

	REQUIRE(steps > 0);
	begin_run(RANKS, RANKS);
	open_world();

	const int64_t start_ns = latest_rank();

	for (int64_t step = 0; step < steps; step++)
		solver_step(5);

	const double events_per_ns =
		(double)(steps * RANKS * SOLVER_EVENTS) / (double)(latest_rank() - start_ns);

	store_run();

	const int64_t before_ns = clock_ns(CLOCK_PROCESS_CPUTIME_ID);

	REQUIRE(!analysis_open(&analysis, &run.task, &WHOLE_SESSION, &(struct step_bounds){0}));
	REQUIRE(!analysis_render_why(analysis, &why));

	const int64_t spent_ns = clock_ns(CLOCK_PROCESS_CPUTIME_ID) - before_ns;
	const struct covered covered = analysis_covered(analysis);

	getrusage(RUSAGE_SELF, &usage);
	printf("events %.0f\nspent_ns %lld\npeak_bytes %lld\n%s",
	       events_per_ns * (double)(covered.to_ns - covered.from_ns), (long long)spent_ns,
	       usage.ru_maxrss * 1024LL, buffer_text(&why));
	analysis_close(analysis);
	end_run();
	return 0;
}
