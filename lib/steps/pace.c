#include "lib/steps/pace.h"

#include "lib/abi/clock.h"
#include "lib/store/name_codec.h"

/* A process that has said less than this, and then nothing for a second, may be a launcher. */
#define EVENTS_OF_A_WORKER 16
/* The lowest rank may only hand out work at the start. */
#define MOST_LENGTH_RATIO 4

static void free_pacers(struct pace *pace)
{
	for (enum pace_end end = 0; end < PACE_ENDS; end++) {
		pacer_free(pace->pacers[end]);
		pace->pacers[end] = NULL;
	}
}

void pace_free(struct pace *pace)
{
	free_pacers(pace);
	free(pace->pattern);
	*pace = (struct pace){0};
}

static bool is_nearer(enum pace_end end, int32_t rank, int32_t other)
{
	return end == LOWEST_RANK ? rank < other : rank > other;
}

static bool gives_way(const struct pacer *pacer, enum pace_end end,
		      const struct process_info *process, int64_t now_ns)
{
	const bool is_peer = process->job == pacer->job && process->rank != pacer->rank;

	if (pacer->has_ended)
		return !is_peer;
	if (pacer_is_settled(pacer))
		return false;
	if (is_peer)
		return is_nearer(end, process->rank, pacer->rank);
	return pacer->heard_count < EVENTS_OF_A_WORKER && !pacer->is_tentative &&
	       pacer->heard_ns < now_ns - NS_PER_S;
}

static struct pacer *offer(struct pace *pace, enum pace_end end, const struct process_info *process,
			   int64_t now_ns)
{
	struct pacer *pacer = pace->pacers[end];

	if (pacer && !gives_way(pacer, end, process, now_ns))
		return NULL;
	if (!pacer)
		pacer = pace->pacers[end] = pacer_new(pace->pattern);
	else if (!pacer->has_ended)
		pacer_forget(pacer);
	pacer_follow(pacer, process->key, process->job, process->rank);
	pacer->shift_ns = pace->shift_ns;
	return pacer;
}

struct pacer *pace_pacer_of(struct pace *pace, const struct process_info *process, int64_t now_ns)
{
	if (pace->is_off || process->rank < 0)
		return NULL;
	for (enum pace_end end = 0; end < PACE_ENDS; end++) {
		struct pacer *pacer = pace->pacers[end];

		if (!pacer || pacer->process_key != process->key)
			continue;
		/* Its true rank may be known only now, and one that was let go may come back. */
		pacer->rank = process->rank;
		pacer->job = process->job;
		pacer->has_ended = false;
		pacer->shift_ns = pace->shift_ns;
		if (end == LOWEST_RANK || !pace->pacers[LOWEST_RANK] ||
		    process->rank >= pace->pacers[LOWEST_RANK]->rank || pacer_is_settled(pacer) ||
		    pacer_is_settled(pace->pacers[LOWEST_RANK]))
			return pacer;
		pace->pacers[HIGHEST_RANK] = pace->pacers[LOWEST_RANK];
		return pace->pacers[LOWEST_RANK] = pacer;
	}

	struct pacer *pacer = offer(pace, LOWEST_RANK, process, now_ns);
	const struct pacer *lowest = pace->pacers[LOWEST_RANK];

	if (pacer || process->job != lowest->job || process->rank <= lowest->rank)
		return pacer;
	return offer(pace, HIGHEST_RANK, process, now_ns);
}

void pace_break(struct pace *pace)
{
	for (enum pace_end end = 0; end < PACE_ENDS; end++)
		if (pace->pacers[end])
			pacer_break(pace->pacers[end]);
}

void pace_end_process(struct pace *pace, uint64_t process_key)
{
	for (enum pace_end end = 0; end < PACE_ENDS; end++) {
		struct pacer *pacer = pace->pacers[end];

		if (pacer && pacer->process_key == process_key) {
			pacer_break(pacer);
			pacer->has_ended = true;
		}
	}
}

const struct pacer *pace_leader(const struct pace *pace)
{
	const struct pacer *lowest = pace->pacers[LOWEST_RANK],
			   *highest = pace->pacers[HIGHEST_RANK];

	if (!pacer_last_phase(highest))
		return pacer_last_phase(lowest) ? lowest : NULL;
	if (!pacer_last_phase(lowest) ||
	    pacer_length_ns(lowest) < pacer_length_ns(highest) / MOST_LENGTH_RATIO)
		return highest;
	return lowest->phases->only_sends && !highest->phases->only_sends ? highest : lowest;
}

void pace_put(struct buffer *out, const struct pace *pace)
{
	put_number(out, (uint64_t)pace->active_ns);
	put_number(out, pace->is_told);
	put_number(out, pace->is_incomplete);
	put_bytes(out, pace->pattern ?: "", pace->pattern ? strlen(pace->pattern) : 0);
	for (enum pace_end end = 0; end < PACE_ENDS; end++) {
		const struct pacer *pacer = pace->pacers[end];

		put_number(out, pacer != NULL);
		if (!pacer)
			continue;
		put_number(out, pacer->process_key);
		put_number(out, pacer->job);
		put_rank(out, pacer->rank);
		put_number(out, pacer->has_ended);
		put_number(out, pacer->is_open);
		put_number(out, pacer->count.since_step);
		put_number(out, pacer->phase_count);
		for (size_t i = 0; i < pacer->phase_count; i++)
			phase_put(out, &pacer->phases[i]);
	}
}

static struct pacer *get_pacer(struct reader *in, const char *pattern, int64_t shift_ns)
{
	if (!get_number(in))
		return NULL;

	struct pacer *pacer = pacer_new(pattern);
	const uint64_t process_key = get_number(in), job = get_number(in);

	pacer_follow(pacer, process_key, job, get_rank(in));
	pacer->has_ended = get_number(in);

	const bool is_open = get_number(in);
	const uint32_t since_step = (uint32_t)get_below(in, MOST_STRIDE);

	for (uint64_t left = get_below(in, MOST_PHASES + 1); left && !in->failed; left--) {
		struct phase *phase = ARRAY_PUSH(pacer->phases, pacer->phase_count);

		*phase = phase_get(in);
		phase->shift_ns =
			clamp(phase->shift_ns + shift_ns, -EVENT_TIME_LIMIT, EVENT_TIME_LIMIT);
		if ((phase > pacer->phases && phase->first_step != phase_end_step(phase - 1)) ||
		    (phase->marker.kind == MARKER_NAMED && !pattern))
			reader_fail(in);
	}
	if (!in->failed) {
		pacer_resume(pacer, is_open, since_step);
		return pacer;
	}
	pacer_free(pacer);
	return NULL;
}

static bool is_better(enum pace_end end, const struct pacer *pacer, const struct pacer *other)
{
	if (!other)
		return true;

	const struct phase *phase = pacer_last_phase(pacer), *others = pacer_last_phase(other);

	if (!phase || !others)
		return phase != NULL;
	return pacer->rank != other->rank ? is_nearer(end, pacer->rank, other->rank)
					  : phase_end_step(phase) > phase_end_step(others);
}

/* Takes the pacer, and frees whichever has no place. A node may have only one for both ends. */
static void place(struct pace *pace, struct pacer *pacer)
{
	for (enum pace_end end = 0; end < PACE_ENDS && pacer; end++) {
		struct pacer *other = pace->pacers[end];

		if (is_better(end, pacer, other)) {
			pace->pacers[end] = pacer;
			pacer = other;
		}
	}
	pacer_free(pacer);
}

void pace_merge(struct pace *pace, struct reader *in, int64_t shift_ns)
{
	const int64_t active_ns = (int64_t)get_below(in, EVENT_TIME_LIMIT + 1);
	const bool is_told = get_number(in), is_incomplete = get_number(in);
	const struct reader text = get_bytes(in);
	SCOPED char *pattern = must_have(strndup((const char *)text.at, reader_left(&text)));

	if (active_ns)
		pace_note_work(pace, active_ns + shift_ns);
	if (is_told && !pace->is_told) {
		if (*pattern)
			free_pacers(pace);
		pace->pattern = *pattern ? must_strdup(pattern) : NULL;
		pace->is_told = true;
	}
	pace->is_incomplete = !pace->is_told && (pace->is_incomplete || is_incomplete);
	if (strcmp(pattern, pace->pattern ?: "") != 0)
		return;

	const bool is_first = !pace->pacers[LOWEST_RANK];

	for (enum pace_end end = 0; end < PACE_ENDS; end++) {
		struct pacer *pacer = get_pacer(in, pace->pattern, shift_ns);

		if (is_first && pace->pacers[LOWEST_RANK])
			pace->pacers[HIGHEST_RANK] = pacer;
		else
			place(pace, pacer);
	}
}
