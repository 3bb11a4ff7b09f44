/* Telling from the ends of steps that they have become lastingly slower, and that they are back. */
#pragma once

#include "lib/steps/phase.h"

struct pace_change {
	bool is_recovery;
	struct step_end before; /* the last step before it */
	struct step_end shown;	/* the one that showed it; later ones only bore it out */
	struct step_end latest;
	double usual_ns, now_ns; /* of a step */
};

/* `start` is the end of a step, from which it watches. */
struct slowdown *slowdown_new(struct step_end start);
void slowdown_free(struct slowdown *slowdown);

/* Takes the end of a later step; those between may be left out. True with a change. */
bool slowdown_add(struct slowdown *slowdown, struct step_end end, struct pace_change *change);

/* No more steps may come. True with a change that was under way. */
bool slowdown_conclude(struct slowdown *slowdown, struct pace_change *change);

/* Goes on from this end, after steps that are not to be judged. */
void slowdown_skip_to(struct slowdown *slowdown, struct step_end end);
