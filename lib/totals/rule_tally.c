#include "lib/totals/rule_tally.h"

#include <string.h>

#include "lib/abi/limits.h"
#include "lib/base/varint.h"
#include "lib/text/table.h"

struct tally_row {
	uint64_t number, fired;
	unsigned holds;
	size_t last_list;
};

void rule_list_put(struct buffer *list, uint32_t number, uint64_t fired, unsigned holds,
		   const char *command)
{
	put_number(list, number);
	put_number(list, fired);
	put_number(list, holds);
	put_bytes(list, command, strlen(command));
}

/* The key is the text, and a NUL for each rule before it in the list that has the same text. */
static struct tally_row *row_for(struct rule_tally *tally, struct reader text)
{
	SCOPED_BUFFER key = {0};
	struct tally_row *row;

	buffer_append(&key, text.at, reader_left(&text));
	do {
		buffer_putc(&key, '\0');
		row = map_get(&tally->rows, key.data, key.size, sizeof(*row));
	} while (row->last_list == tally->list_count);
	row->last_list = tally->list_count;
	return row;
}

void rule_tally_add(struct rule_tally *tally, const struct buffer *list)
{
	struct reader in = reader_of(list->data, list->size);

	tally->list_count++;
	for (int count = 0; reader_left(&in) && count < LIMIT_FAULT_RULES; count++) {
		const uint64_t number = get_number(&in), fired = get_number(&in);
		const unsigned holds = (unsigned)get_number(&in);
		const struct reader text = get_bytes(&in);

		if (in.failed)
			return;

		struct tally_row *row = row_for(tally, text);

		row->number = row->number ? row->number : number;
		row->fired += fired;
		row->holds |= holds;
	}
}

void rule_tally_finish(struct rule_tally *tally, struct buffer *out)
{
	static const char *const ways[] = {"-", "message", "sender", "mixed"};
	struct table table;

	table_begin(&table, "RULE FIRED HOLDS COMMAND");
	for (size_t i = 0; i < tally->rows.count; i++) {
		const struct tally_row *row = tally->rows.values[i];

		table_count(&table, row->number);
		table_count(&table, row->fired);
		table_text(&table, row->holds & HOLDS_LAUNCH
					   ? "launch"
					   : ways[row->holds & (HOLDS_MESSAGE | HOLDS_SENDER)]);
		table_text(&table, map_key(row));
	}
	table_finish(&table, out);
	map_free(&tally->rows);
}
