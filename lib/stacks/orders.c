#include "lib/stacks/orders.h"

#include <string.h>

#include "lib/abi/limits.h"
#include "lib/base/memory.h"

void stacks_order_put(struct buffer *out, const struct stacks_order *order)
{
	put_signed(out, order->period_ns);
	put_signed(out, order->until_ns);
	put_number(out, order->other_count);
	for (size_t i = 0; i < order->other_count; i++)
		put_signed(out, order->others[i]);
	stacks_encode(&order->subjects, out);
}

bool stacks_order_get(struct reader *in, struct stacks_order *order)
{
	*order = (struct stacks_order){.period_ns = get_between(in, 0, INT64_MAX)};
	order->until_ns = get_signed(in);
	for (size_t left = get_count(in); left; left--)
		*ARRAY_PUSH(order->others, order->other_count) = (int32_t)get_signed(in);
	return !in->failed && !stacks_merge(&order->subjects, in->at, reader_left(in));
}

void stacks_order_free(struct stacks_order *order)
{
	stacks_free(&order->subjects);
	free(order->others);
	*order = (struct stacks_order){0};
}

static void put_text(struct buffer *out, const char *text)
{
	put_bytes(out, text, strlen(text) + 1);
}

void sample_run_put(struct buffer *out, const struct sample_run *run)
{
	put_number(out, run->key);
	put_signed(out, run->tid);
	put_signed(out, run->helper);
	put_signed(out, run->start_ns);
	put_signed(out, run->count);
	put_number(out, run->state);
	put_text(out, run->stack);
	put_text(out, run->name);
	put_text(out, run->site);
	put_text(out, run->function);
}

static const char *get_text(struct reader *in)
{
	const struct reader bytes = get_bytes(in);

	if (reader_left(&bytes) && reader_left(&bytes) <= LIMIT_NAME_BYTES && !bytes.end[-1])
		return (const char *)bytes.at;
	reader_fail(in);
	return "";
}

void sample_run_get(struct reader *in, struct sample_run *run)
{
	run->key = get_number(in);
	run->tid = (int32_t)get_between(in, 0, INT32_MAX);
	run->helper = (int32_t)get_between(in, 0, INT32_MAX);
	run->start_ns = get_between(in, 0, EVENT_TIME_LIMIT / 4);
	run->count = get_between(in, 1, INT32_MAX / 8);
	run->state = (enum sample_state)get_below(in, SAMPLE_STATE_COUNT);
	run->stack = get_text(in);
	run->name = get_text(in);
	run->site = get_text(in);
	run->function = get_text(in);
}
