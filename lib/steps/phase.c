#include "lib/steps/phase.h"

#include <sys/param.h>

#include "lib/base/memory.h"

#define STEP_LIMIT (UINT64_C(1) << 50)
#define MOST_STORED_ENDS 65536

void phase_thin(struct phase *phase, size_t most)
{
	const size_t recent = most / 4;
	size_t kept = 1;

	if (phase->count <= most - recent)
		return;
	while (phase_steps(phase) / phase->spacing > most / 2 - 2)
		phase->spacing *= 2;
	for (size_t i = 1; i < phase->count; i++)
		if (i >= phase->count - recent || !(phase->ends[i].step & (phase->spacing - 1)))
			phase->ends[kept++] = phase->ends[i];
	phase->count = kept;
}

void phase_add(struct phase *phase, int64_t end_ns, size_t most)
{
	const struct step_end end = {phase_end_step(phase), end_ns};

	if (phase->count >= most)
		phase_thin(phase, most);
	/* As ARRAY_PUSH, but the drain may come here for every other event. */
	if (!(phase->count & (phase->count - 1)))
		phase->ends = array_extend(phase->ends, phase->count, sizeof(end));
	phase->ends[phase->count++] = end;
}

int64_t phase_recent_ns(const struct phase *phase, size_t steps)
{
	if (phase->count <= steps)
		return phase_mean_ns(phase);

	const struct step_end *last = &phase->ends[phase->count - 1], *from = last - steps;

	return (last->ns - from->ns) / (int64_t)(last->step - from->step);
}

void phase_put(struct buffer *out, const struct phase *phase)
{
	struct step_end before = {phase->first_step, phase->start_ns};

	put_number(out, phase->marker.kind);
	put_number(out, phase->marker.sign);
	put_number(out, (uint32_t)phase->marker.tid);
	put_number(out, phase->marker.stride);
	put_bytes(out, phase->marker.name, strlen(phase->marker.name));
	put_number(out, phase->process_key);
	put_number(out, phase->job);
	put_number(out, phase->only_sends);
	put_signed(out, phase->shift_ns);
	put_number(out, phase->first_step);
	put_signed(out, phase->start_ns);
	put_number(out, (uint64_t)__builtin_ctzll(phase->spacing));
	put_number(out, phase->count);
	for (size_t i = 0; i < phase->count; i++) {
		put_number(out, phase->ends[i].step - before.step);
		put_number(out, (uint64_t)(phase->ends[i].ns - before.ns));
		before = (struct step_end){phase->ends[i].step + 1, phase->ends[i].ns};
	}
}

static struct marker get_marker(struct reader *in)
{
	struct marker marker = {.kind = (enum marker_kind)get_below(in, MARKER_KIND_COUNT)};

	marker.sign = get_number(in);
	marker.tid = (int32_t)get_number(in);
	marker.stride = (uint32_t)get_below(in, MOST_STRIDE + 1);

	const struct reader name = get_bytes(in);

	memcpy(marker.name, name.at, MIN(reader_left(&name), sizeof(marker.name) - 1));
	return marker;
}

struct phase phase_get(struct reader *in)
{
	struct phase phase = {.marker = get_marker(in)};

	phase.process_key = get_number(in);
	phase.job = get_number(in);
	phase.only_sends = get_number(in);
	phase.shift_ns = get_between(in, -EVENT_TIME_LIMIT, EVENT_TIME_LIMIT);
	phase.first_step = get_below(in, STEP_LIMIT);
	phase.start_ns = get_between(in, -EVENT_TIME_LIMIT, EVENT_TIME_LIMIT);
	phase.spacing = UINT64_C(1) << get_below(in, 60);
	for (uint64_t left = get_below(in, MOST_STORED_ENDS); left && !in->failed; left--) {
		const uint64_t next = phase_end_step(&phase);
		const int64_t after_ns = phase_end_ns(&phase);
		const uint64_t step = next + get_below(in, phase.count ? STEP_LIMIT - next : 1);
		const uint64_t ns = get_below(in, (uint64_t)(2 * EVENT_TIME_LIMIT - after_ns));

		*ARRAY_PUSH(phase.ends, phase.count) =
			(struct step_end){step, after_ns + (int64_t)ns};
	}
	return phase;
}
