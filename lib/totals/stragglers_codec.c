/* The stored form of the stragglers: the names of kernels, the suspects, and the open meetings. */
#include "lib/base/memory.h"
#include "lib/totals/meetings.h"
#include "lib/totals/stragglers.h"

/* A job on several nodes completes no meeting on any of them, so only the latest are passed on. */
#define MEETINGS_STORED 1024

struct encoder {
	struct map numbers; /* of names, from 1, by address */
	struct buffer body;
};

struct decoder {
	struct reader *in;
	const struct name **names; /* the first is NULL */
	size_t name_count;
	int64_t shift_ns;
};

static void put_name(struct encoder *encoder, const struct name *name)
{
	size_t *number = NULL;

	if (name) {
		number = map_get(&encoder->numbers, &name, sizeof(name), sizeof(*number));
		*number = *number ? *number : encoder->numbers.count;
	}
	put_number(&encoder->body, number ? *number : 0);
}

static const struct name *get_name(struct decoder *decoder)
{
	return decoder->names[get_below(decoder->in, decoder->name_count)];
}

static int64_t clamp_time(int64_t ns)
{
	return clamp(ns, -EVENT_TIME_LIMIT, EVENT_TIME_LIMIT);
}

static int64_t get_time(struct decoder *decoder)
{
	return clamp_time(clamp_time(get_signed(decoder->in)) + decoder->shift_ns);
}

static int32_t get_rank(struct reader *in)
{
	const int64_t rank = get_signed(in);

	return (int32_t)(rank == (int32_t)rank ? rank : (int64_t)reader_fail(in));
}

static void put_run(struct encoder *encoder, const struct kernel_run *run)
{
	put_name(encoder, run->name);
	if (!run->name)
		return;
	put_signed(&encoder->body, run->ts);
	put_number(&encoder->body, (uint64_t)run->dur);
}

static struct kernel_run get_run(struct decoder *decoder)
{
	struct kernel_run run = {.name = get_name(decoder)};

	if (run.name) {
		run.ts = get_time(decoder);
		run.dur = (int64_t)get_below(decoder->in, EVENT_TIME_LIMIT);
	}
	return run;
}

static void put_suspect(struct encoder *encoder, const struct suspect *suspect)
{
	const struct suspect_key *key = map_key(suspect);
	struct buffer *out = &encoder->body;

	put_number(out, key->job);
	put_signed(out, key->rank);
	put_number(out, suspect->times_last);
	put_number(out, suspect->caused);
	for (size_t i = 0; i < SUSPECT_VOTES; i++) {
		put_name(encoder, suspect->votes[i].name);
		put_number(out, suspect->votes[i].caused);
		put_number(out, suspect->votes[i].dur);
	}
	put_number(out, suspect->interval_count - suspect_first_interval(suspect));
	for (uint64_t i = suspect_first_interval(suspect); i < suspect->interval_count; i++) {
		const struct interval *interval = &suspect->intervals[i % SUSPECT_INTERVALS];

		put_signed(out, interval->since);
		put_signed(out, interval->until);
		put_number(out, interval->caused);
		put_run(encoder, &interval->longest);
	}
	for (size_t i = 0; i < SUSPECT_LOOSE_KERNELS; i++)
		put_run(encoder, &suspect->loose[i]);
}

static void get_intervals(struct decoder *decoder, struct suspect *suspect)
{
	for (uint64_t count = get_below(decoder->in, SUSPECT_INTERVALS + 1); count; count--) {
		struct interval interval;

		interval.since = get_time(decoder);
		interval.until = get_time(decoder);
		interval.caused = get_number(decoder->in);
		interval.longest = get_run(decoder);
		suspect_add_interval(suspect, &interval);
	}
}

static void get_suspect(struct decoder *decoder, struct stragglers *stragglers)
{
	struct reader *in = decoder->in;
	struct suspect past_the_limit = {0};
	struct suspect_key key;

	key.job = get_number(in);
	key.rank = get_rank(in);

	struct suspect *suspect = in->failed ? NULL : stragglers_suspect(stragglers, key);

	suspect = suspect ? suspect : &past_the_limit;
	suspect->times_last = add_capped(suspect->times_last, get_number(in));
	suspect->caused = add_capped(suspect->caused, get_number(in));
	for (size_t i = 0; i < SUSPECT_VOTES; i++) {
		struct vote vote = {.name = get_name(decoder)};

		vote.caused = get_number(in);
		vote.dur = get_number(in);
		suspect_vote(suspect, vote);
	}
	get_intervals(decoder, suspect);
	for (size_t i = 0; i < SUSPECT_LOOSE_KERNELS; i++) {
		const struct kernel_run run = get_run(decoder);

		if (run.name)
			suspect_ran(suspect, run.name, run.ts, run.dur);
	}
}

static void put_meeting(struct buffer *out, const struct meeting *meeting)
{
	put_number(out, meeting->count);
	put_number(out, meeting->size);
	put_number(out, meeting->seq);
	put_signed(out, meeting->last_rank);
	put_signed(out, meeting->last_ts);
	put_number(out, meeting->last_dur);
	put_number(out, meeting->lead);
	put_number(out, meeting->spent);
}

/* A count of 0 ends a series. */
static bool get_meeting(struct decoder *decoder, struct meeting *meeting)
{
	struct reader *in = decoder->in;

	meeting->count = (uint32_t)get_below(in, LIMIT_RANK + 1);
	if (!meeting->count)
		return false;
	meeting->size = (uint32_t)get_below(in, LIMIT_RANK + 1);
	meeting->seq = get_number(in);
	meeting->last_rank = get_rank(in);
	meeting->last_ts = get_time(decoder);
	meeting->last_dur = get_number(in);
	meeting->lead = get_number(in);
	meeting->spent = get_number(in);
	return !in->failed;
}

/* The meetings that are too old to store are settled in `totals`. */
static void put_series(struct buffer *out, const struct series *series, struct stragglers *totals)
{
	const struct series_key *key = map_key(series);

	put_number(out, key->job);
	put_number(out, key->api);
	put_number(out, key->comm);
	for (size_t i = 0; i < series->capacity; i++) {
		const struct meeting *meeting = &series->slots[i];

		if (meeting->count && series->latest - meeting->seq < MEETINGS_STORED)
			put_meeting(out, meeting);
		else
			stragglers_settle(totals, key->job, meeting);
	}
	put_number(out, 0);
}

static void get_series(struct decoder *decoder, struct stragglers *stragglers)
{
	struct series_key key;
	struct meeting meeting;

	key.job = get_number(decoder->in);
	key.api = get_number(decoder->in);
	key.comm = get_number(decoder->in);
	while (get_meeting(decoder, &meeting))
		stragglers_meet(stragglers, &key, &meeting);
}

void stragglers_encode(const struct stragglers *stragglers, struct buffer *out)
{
	struct stragglers *totals = stragglers_new(stragglers->names);
	struct encoder encoder = {0};
	SCOPED_BUFFER meetings = {0};

	for (size_t i = 0; i < stragglers->suspects.count; i++) {
		const struct suspect *suspect = stragglers->suspects.values[i];

		*(struct suspect *)map_add(&totals->suspects, map_key(suspect),
					   sizeof(struct suspect_key), sizeof(*suspect)) = *suspect;
	}
	put_number(&meetings, stragglers->series.count);
	for (size_t i = 0; i < stragglers->series.count; i++)
		put_series(&meetings, stragglers->series.values[i], totals);
	put_number(&encoder.body, totals->suspects.count);
	for (size_t i = 0; i < totals->suspects.count; i++)
		put_suspect(&encoder, totals->suspects.values[i]);

	put_number(out, encoder.numbers.count);
	for (size_t i = 0; i < encoder.numbers.count; i++) {
		const struct name *name =
			*(const struct name *const *)map_key(encoder.numbers.values[i]);

		put_bytes(out, name->text, name->length);
	}
	buffer_append(out, encoder.body.data, encoder.body.size);
	buffer_append(out, meetings.data, meetings.size);
	buffer_free(&encoder.body);
	map_free(&encoder.numbers);
	stragglers_free(totals);
}

void stragglers_merge(struct stragglers *stragglers, struct reader *in, int64_t shift_ns)
{
	struct decoder decoder = {.in = in, .shift_ns = clamp_time(shift_ns)};

	*ARRAY_PUSH(decoder.names, decoder.name_count) = NULL;
	for (size_t count = get_count(in); count && !in->failed; count--) {
		const struct reader text = get_bytes(in);

		*ARRAY_PUSH(decoder.names, decoder.name_count) =
			name_pool_add(stragglers->names, (const char *)text.at, reader_left(&text));
	}
	for (size_t count = get_count(in); count && !in->failed; count--)
		get_suspect(&decoder, stragglers);
	for (size_t count = get_count(in); count && !in->failed; count--)
		get_series(&decoder, stragglers);
	free(decoder.names);
}
