/* What is printed parses back to the same: units, commands and escaped names. */
#include <ctype.h>
#include <errno.h>
#include <jansson.h>

#include "lib/abi/clock.h"
#include "lib/ctl/command.h"
#include "lib/text/escape.h"
#include "lib/text/units.h"
#include "tests/unit/chance.h"
#include "tests/unit/unit.h"

#define ROUNDS 3000

static struct failure why;
static struct buffer line, other;

static int64_t any_duration(void)
{
	static const int64_t units[] = {1,	  NS_PER_US,	 NS_PER_MS,
					NS_PER_S, 60 * NS_PER_S, 3600 * NS_PER_S};
	const int64_t unit = units[below(COUNT_OF(units))];

	return unit * (int64_t)any_magnitude(18);
}

static uint64_t any_size(void)
{
	const uint64_t count = any_magnitude(20);

	return count << 10 * below(5);
}

TEST(exact_quantities_parse_back)
{
	for (int round = 0; round < ROUNDS; round++) {
		const int64_t ns = any_duration();
		const uint64_t bytes = any_size();
		int64_t found_ns;
		uint64_t found_bytes;

		assert_int_equal(parse_duration(exact_duration(ns).text, &found_ns, &why), 0);
		assert_int_equal(found_ns, ns);
		assert_int_equal(parse_size(exact_size(bytes).text, &found_bytes, &why), 0);
		assert_int_equal(found_bytes, bytes);
	}
}

TEST(fractions_are_exact_and_nonsense_is_refused)
{
	static const char *const refused[] = {"",
					      "5",
					      "s",
					      ".s",
					      "-1s",
					      "1e3s",
					      "1.2.3s",
					      "1 s",
					      "0x10s",
					      "999999h",
					      "99999999999999999999999999ns"};
	int64_t ns;

	assert_int_equal(parse_duration("0.1s", &ns, &why), 0);
	assert_int_equal(ns, 100000000);
	assert_int_equal(parse_duration("1.000000001S", &ns, &why), 0);
	assert_int_equal(ns, 1000000001);
	for (size_t i = 0; i < COUNT_OF(refused); i++)
		assert_int_equal(parse_duration(refused[i], &ns, &why), -EINVAL);
	assert_string_equal(readable_duration(999.4e3).text, "999 us");
	assert_string_equal(readable_duration(999.6e3).text, "1.00 ms");
	assert_string_equal(readable_size(1536).text, "1.50 KiB");
}

/* `line` as someone might save it, after one blank line. Kernel patterns have no letters here. */
static void misspell(void)
{
	const bool keeps_case = !strncmp(buffer_text(&line), "keep", 4);

	other.size = 0;
	buffer_puts(&other, ONE_OF("\n", "\357\273\277\r\n", "# note\r"));
	for (const char *at = line.data; *at; at++) {
		if (*at == ' ')
			buffer_puts(&other, ONE_OF(" ", "\t", "   ", "\302\240"));
		else
			buffer_putc(&other, (char)(keeps_case || below(2) ? *at : toupper(*at)));
	}
	buffer_puts(&other, ONE_OF("", "\n", "\r\n", " # note", " \n\n", "\032\n"));
}

/* Parses `line` and empties it. Its misspelling, and the tidied text of that, must mean the same.
 */
static struct command parse_line(void)
{
	const size_t at = offsetof(struct command, rule);
	struct command_list lists[3];

	misspell();
	assert_int_equal(commands_parse(line.data, line.size, &lists[0], &why), 0);
	assert_int_equal(commands_parse(other.data, other.size, &lists[1], &why), 0);
	assert_int_equal(lists[1].commands->line, 2);

	const char *tidied = lists[1].commands->text;
	const struct command command = *lists[0].commands;

	assert_int_equal(commands_parse(tidied, strlen(tidied), &lists[2], &why), 0);
	for (struct command_list *list = lists; list < lists + COUNT_OF(lists); list++) {
		assert_int_equal(list->count, 1);
		assert_int_equal(list->commands->kind, command.kind);
		assert_memory_equal(&list->commands->rule, &command.rule, sizeof(command) - at);
		commands_free(list);
	}
	line.size = 0;
	return command;
}

static int32_t any_rank(void)
{
	return (int32_t)any_magnitude(24);
}

static struct fault_rule any_rule(void)
{
	struct fault_rule rule = {.kind = (uint32_t)below(FAULT_KIND_COUNT),
				  .source = FAULT_ANY_RANK,
				  .destination = FAULT_ANY_RANK,
				  .count = FAULT_EVERY_MESSAGE};

	rule.duration_ns = any_duration();
	if (rule.kind == FAULT_DELAY_MESSAGE) {
		rule.source = any_rank() - 1;
		rule.destination = any_rank() - 1;
		rule.count = (int64_t)any_magnitude(62) - 1;
	} else if (rule.kind == FAULT_DELAY_KERNEL) {
		snprintf(rule.glob, sizeof(rule.glob), "%s", ONE_OF("*", "?_[0-9]*", "*<1,2>(*"));
		rule.ranks.count = (uint32_t)any_magnitude(6);
		for (uint32_t i = 0; i < rule.ranks.count; i++) {
			rule.ranks.ranges[i].last = any_rank();
			rule.ranks.ranges[i].first = rule.ranks.ranges[i].last >> below(2);
		}
	} else {
		rule.source = any_rank();
	}
	return rule;
}

TEST(printed_rules_and_settings_parse_back)
{
	for (int round = 0; round < ROUNDS; round++) {
		const struct fault_rule rule = any_rule();
		const uint32_t sources = (uint32_t)any_bits() & SOURCES_ALL;
		struct keep_limit keep = {0};

		format_rule_command(&line, &rule);

		struct command found = parse_line();

		assert_memory_equal(&found.rule, &rule, sizeof(rule));
		format_trace_command(&line, sources);
		found = parse_line();
		assert_int_equal(found.sources.add, sources);
		assert_int_equal(found.sources.remove, SOURCES_ALL & ~sources);
		if (below(2))
			keep.ns = any_duration();
		else
			keep.bytes = any_size();
		if (keep.ns < KEEP_NS_MIN && keep.bytes < KEEP_BYTES_MIN)
			keep = (struct keep_limit){0};
		format_keep_command(&line, keep);
		found = parse_line();
		assert_memory_equal(&found.keep, &keep, sizeof(keep));
	}
}

static const char *any_text(bool is_valid)
{
	line.size = 0;
	for (uint64_t left = below(12); left; left--) {
		if (is_valid || below(3))
			buffer_puts(&line, any_character());
		else
			buffer_putc(&line, (char)(below(2) ? 0x80 + below(0x40) : 1 + below(255)));
	}
	return buffer_text(&line);
}

static void assert_harmless(const char *text)
{
	json_t *as_utf8 = json_string(text);

	assert_non_null(as_utf8);
	json_decref(as_utf8);
	assert_null(strstr(text, "\302\233"));
	for (; *text; text++)
		assert_false(iscntrl((unsigned char)*text));
}

TEST(a_json_reader_gets_a_name_back)
{
	for (int round = 0; round < ROUNDS; round++) {
		const char *name = any_text(round % 2);

		other.size = 0;
		buffer_putc(&other, '"');
		escape_json(&other, name);
		buffer_putc(&other, '"');
		assert_harmless(buffer_text(&other));

		json_t *found = json_loads(other.data, JSON_DECODE_ANY, NULL);

		assert_non_null(found);
		other.size = 0;
		escape_utf8(&other, name);
		assert_string_equal(json_string_value(found),
				    round % 2 ? name : buffer_text(&other));
		json_decref(found);
	}
}

static char unescape(const char **at)
{
	const char *text = *at;

	*at += *text != '\\' ? 1 : text[1] == 'x' ? 4 : 2;
	if (*text != '\\')
		return *text;
	if (text[1] == 'x')
		return (char)strtol((const char[]){text[2], text[3], 0}, NULL, 16);
	return strchr("n\nr\rt\t\\\\", text[1])[1];
}

TEST(a_tables_escapes_lose_nothing_and_reach_no_terminal)
{
	for (int round = 0; round < ROUNDS; round++) {
		const char *name = any_text(false);

		other.size = 0;
		escape_dot(&other, name, below(20));
		assert_harmless(buffer_text(&other));
		for (const char *at = other.data; *at; at += *at == '\\' && at[1] ? 2 : 1)
			assert_true(*at != '"' && strcmp(at, "\\") != 0);
		other.size = 0;
		escape_plain(&other, name);
		assert_harmless(buffer_text(&other));
		for (const char *at = other.data; *at;)
			assert_int_equal(unescape(&at), *name++);
		assert_int_equal(*name, '\0');
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(exact_quantities_parse_back),
		cmocka_unit_test(fractions_are_exact_and_nonsense_is_refused),
		cmocka_unit_test(printed_rules_and_settings_parse_back),
		cmocka_unit_test(a_json_reader_gets_a_name_back),
		cmocka_unit_test(a_tables_escapes_lose_nothing_and_reach_no_terminal),
	};

	seed_chance();
	return cmocka_run_group_tests(tests, NULL, NULL);
}
