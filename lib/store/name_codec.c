#include "lib/store/name_codec.h"

#include "lib/abi/page.h"
#include "lib/base/memory.h"

struct name_writer name_writer_for(const struct name_pool *pool)
{
	return (struct name_writer){
		.numbers = must_calloc(NAME_FIRST + pool->map.count, sizeof(uint32_t))};
}

void put_name(struct buffer *out, struct name_writer *names, const struct name *name)
{
	put_number(out, names->numbers[name->index]);
	if (names->numbers[name->index])
		return;
	put_bytes(out, name->text, name->length);
	names->numbers[name->index] = ++names->count;
}

const struct name *get_name(struct reader *in, struct name_reader *names)
{
	const size_t number = get_below(in, names->count + 1);

	if (number) {
		names->pool->quoted_bytes += names->names[number - 1]->length;
		return names->names[number - 1];
	}

	const struct reader text = get_bytes(in);
	const struct name *name =
		name_pool_add(names->pool, (const char *)text.at, reader_left(&text));

	return *ARRAY_PUSH(names->names, names->count) = name;
}

void put_rank(struct buffer *out, int32_t rank)
{
	put_number(out, (uint64_t)rank + 1);
}

int32_t get_rank(struct reader *in)
{
	return (int32_t)get_below(in, LIMIT_RANK + 1) - 1;
}

void put_process_info(struct buffer *out, struct name_writer *names,
		      const struct process_info *info)
{
	put_number(out, info->key);
	put_number(out, info->job);
	put_rank(out, info->rank);
	put_signed(out, info->pid);
	put_name(out, names, info->host);
	put_name(out, names, info->command);
}

struct process_info get_process_info(struct reader *in, struct name_reader *names)
{
	struct process_info info;

	info.key = get_number(in);
	info.job = get_number(in);
	info.rank = get_rank(in);
	info.pid = (int32_t)get_signed(in);
	info.host = get_name(in, names);
	info.command = get_name(in, names);
	return info;
}
