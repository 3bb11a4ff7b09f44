/* The step of a made-up solver: two kernels, a halo exchange in a ring, and an allreduce. */
#pragma once

#include "tests/unit/made_run.h"

#define SOLVER_EVENTS 15 /* of each rank in a step */

static inline int beside(int rank, int side)
{
	return (rank + run.size + 2 * side - 1) % run.size;
}

static inline void finish_halo(int rank, int64_t end)
{
	const struct made_rank *made = &run.ranks[rank];

	for (int side = 0; side < 2; side++) {
		const int64_t request = made->ids - 3 + 2 * side;

		emit(rank, "MPI_Waitall", made->now, end,
		     nested(message(EVENT_RECV, beside(rank, side), 65536, request)));
		emit(rank, "MPI_Waitall", end, end, completion_of(request + 1));
	}
	call_until(rank, "MPI_Waitall", end, call_of(API_MPI, CALL_BYTES, 0));
}

static inline void solver_step(int slow_rank)
{
	static unsigned chance;
	SCOPED int64_t *posted = must_calloc((size_t)run.size, sizeof(*posted));

	FOR_EACH_RANK(rank) {
		struct made_rank *made = &run.ranks[rank];

		work(rank, 100 * US + rand_r(&chance) % 4000);
		launch(rank, 0, "relax",
		       (rank == slow_rank ? 800 : 400) * US + rand_r(&chance) % 4000, 0);
		work(rank, 3 * US);
		launch(rank, 0, "residual", 100 * US + rand_r(&chance) % 1000, 0);
		work(rank, US);
		synchronize(rank, 0);
		for (int side = 0; side < 2; side++) {
			call_until(rank, "MPI_Irecv", made->now + 200,
				   call_of(API_MPI, CALL_REQUEST, ++made->ids));
			call_until(rank, "MPI_Isend", made->now + 500,
				   message(EVENT_SEND, beside(rank, side), 65536, ++made->ids));
		}
		posted[rank] = made->now;
	}
	FOR_EACH_RANK(rank) {
		finish_halo(rank, MAX(posted[rank],
				      MAX(posted[beside(rank, 0)], posted[beside(rank, 1)])) +
					  10 * US);
		work(rank, US);
	}
	meet("MPI_Allreduce", 8, 5 * US);
}
