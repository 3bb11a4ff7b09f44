#include "lib/ctl/command.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "lib/abi/event.h"
#include "lib/abi/limits.h"
#include "lib/base/memory.h"
#include "lib/text/lines.h"
#include "lib/text/units.h"
#include "lib/text/words.h"

static const char *const failure_modes[FAULT_KIND_COUNT] = {
	[FAULT_FAIL_SILENT] = "silent", [FAULT_FAIL_KILL] = "kill", [FAULT_FAIL_HANG] = "hang"};

static int take_duration(struct words *words, int64_t *ns, struct failure *why)
{
	const char *word = words_take_quantity(words);

	return word ? parse_duration(word, ns, why) : FAIL(why, EINVAL, "the duration is missing");
}

static int take_positive_duration(struct words *words, int64_t *ns, struct failure *why)
{
	const int error = take_duration(words, ns, why);

	return error || *ns > 0 ? error : FAIL(why, EINVAL, "the duration must be above 0");
}

static int take_integer(struct words *words, const char *what, int64_t least, int64_t most,
			int64_t *value, struct failure *why)
{
	const char *word = words_take(words);

	return word ? parse_integer(word, what, least, most, value, why)
		    : FAIL(why, EINVAL, "%s is missing", what);
}

static int take_rank(struct words *words, const char *what, bool may_be_any, int32_t *rank,
		     struct failure *why)
{
	int64_t value = FAULT_ANY_RANK;
	const int error = may_be_any && words_accept(words, "*")
				  ? 0
				  : take_integer(words, what, 0, LIMIT_RANK - 1, &value, why);

	*rank = (int32_t)value;
	return error;
}

static int take_ranks(struct words *words, struct rank_set *ranks, struct failure *why)
{
	const char *list = words_take_list(words);

	return list ? parse_ranks(list, ranks, why) : FAIL(why, EINVAL, "the ranks are missing");
}

static int parse_start(struct words *words, struct command *command, struct failure *why)
{
	return words_accept(words, "for")
		       ? take_positive_duration(words, &command->duration_ns, why)
		       : 0;
}

static const char *source_name(unsigned bit)
{
	return SOURCE_OF(bit) == SOURCE_CALLS ? "calls" : api_names[bit];
}

static uint32_t source_named(const char *name)
{
	for (unsigned bit = 0; bit < 32; bit++)
		if ((SOURCES_ALL & SOURCE_OF(bit)) && !strcasecmp(name, source_name(bit)))
			return SOURCE_OF(bit);
	return strcasecmp(name, "all") ? 0 : SOURCES_ALL;
}

static int refuse_source(const char *word, struct failure *why)
{
	failure_set(why, "'%.60s' is not + or - and one of all", word);
	for (unsigned bit = 0; bit < 32; bit++)
		if (SOURCES_ALL & SOURCE_OF(bit))
			failure_set(why, "%s %s", why->text, source_name(bit));
	return -EINVAL;
}

static int parse_trace(struct words *words, struct command *command, struct failure *why)
{
	const char *word = words_take(words);

	if (!word)
		return FAIL(why, EINVAL, "the sources are missing");
	for (; word; word = words_take(words)) {
		const uint32_t bits = strchr("+-", *word) ? source_named(word + 1) : 0;

		if (!bits)
			return refuse_source(word, why);
		*(*word == '+' ? &command->sources.add : &command->sources.remove) |= bits;
		*(*word == '+' ? &command->sources.remove : &command->sources.add) &= ~bits;
	}
	return 0;
}

static int parse_buffer(struct words *words, struct command *command, struct failure *why)
{
	const char *word = words_take_quantity(words);
	uint64_t bytes;

	if (!word)
		return FAIL(why, EINVAL, "the size is missing");
	if (parse_size(word, &bytes, why))
		return -EINVAL;
	if (bytes < RING_BYTES_MIN || bytes > RING_BYTES_MAX)
		return FAIL(why, EINVAL, "a ring takes from %s to %s",
			    exact_size(RING_BYTES_MIN).text, exact_size(RING_BYTES_MAX).text);
	for (command->ring_bytes = RING_BYTES_MIN; command->ring_bytes < bytes;)
		command->ring_bytes *= 2;
	return 0;
}

static int parse_overflow(struct words *words, struct command *command, struct failure *why)
{
	command->blocks_when_full = words_accept(words, "block");
	if (command->blocks_when_full || words_accept(words, "drop"))
		return 0;
	return FAIL(why, EINVAL, "it takes drop or block");
}

static int parse_keep(struct words *words, struct command *command, struct failure *why)
{
	if (words_accept(words, "all"))
		return 0;

	const char *word = words_take_quantity(words);

	if (!word)
		return FAIL(why, EINVAL, "the size or duration is missing");

	/* Here alone the letter's case matters: 30m is minutes, and 30M is mebibytes. */
	const char last = word[strlen(word) - 1];
	const bool is_duration = last != 'M' && !parse_duration(word, &command->keep.ns, why);

	if (!is_duration &&
	    (isdigit((unsigned char)last) || parse_size(word, &command->keep.bytes, why)))
		return FAIL(why, EINVAL,
			    "'%.60s' is neither a size, such as 200M, nor a duration, such as 30s",
			    word);
	if (command->keep.ns < KEEP_NS_MIN && command->keep.bytes < KEEP_BYTES_MIN)
		return FAIL(why, EINVAL, "it keeps at least %s or %s",
			    exact_size(KEEP_BYTES_MIN).text, exact_duration(KEEP_NS_MIN).text);
	return 0;
}

static int parse_attach(struct words *words, struct command *command, struct failure *why)
{
	int64_t pid = 0;
	const int error = take_integer(words, "the PID", 1, INT32_MAX, &pid, why);

	command->pid = (int32_t)pid;
	return error;
}

static int parse_detach(struct words *words, struct command *command, struct failure *why)
{
	return words_peek(words) ? parse_attach(words, command, why) : 0;
}

static int parse_export(struct words *words, struct command *command, struct failure *why)
{
	struct window *window = &command->export.window;
	const char *formats = words_take_list(words);
	int error = export_parse_formats(formats ? formats : "", &command->export.formats, why);

	*window = WHOLE_SESSION;
	while (!error) {
		if (words_accept(words, "from"))
			error = take_duration(words, &window->from_ns, why);
		else if (words_accept(words, "to"))
			error = take_duration(words, &window->to_ns, why);
		else if (words_accept(words, "last"))
			error = take_positive_duration(words, &window->last_ns, why);
		else if (words_accept(words, "ranks"))
			error = take_ranks(words, &window->ranks, why);
		else
			break;
	}
	if (!error && window->from_ns > window->to_ns)
		return FAIL(why, EINVAL, "'from' is later than 'to'");
	if (!error && window->last_ns && window->from_ns != INT64_MIN)
		return FAIL(why, EINVAL, "'from' and 'last' both set the start: give one");
	return error;
}

static int take_rate(struct words *words, uint32_t *rate, struct failure *why)
{
	SCOPED char *word = must_strdup(words_take(words));
	char *unit = word + strspn(word, "0123456789");
	int64_t value = 0;

	if (unit != word && !strcasecmp(unit, "hz"))
		*unit = '\0';
	else
		words_accept(words, "hz");

	const int error = parse_integer(word, "the rate in Hz", 1, SAMPLE_RATE_MAX, &value, why);

	*rate = (uint32_t)value;
	return error;
}

static int parse_sample(struct words *words, struct command *command, struct failure *why)
{
	struct sample_request *sample = &command->sample;
	int error = 0;

	if (words_accept(words, "off"))
		return 0;
	sample->rate = SAMPLE_RATE_DEFAULT;
	if (words_peek(words) && !words_peek_is(words, "for") && !words_peek_is(words, "ranks"))
		error = take_rate(words, &sample->rate, why);
	while (!error) {
		if (words_accept(words, "for"))
			error = take_positive_duration(words, &sample->duration_ns, why);
		else if (words_accept(words, "ranks"))
			error = take_ranks(words, &sample->ranks, why);
		else
			break;
	}
	return error;
}

static int add_counter(struct count_request *count, const char *name, struct failure *why)
{
	for (size_t i = 0; i < count->count; i++)
		if (!strcasecmp(count->names[i], name))
			return 0;
	if (count->count == LIMIT_COUNTERS)
		return FAIL(why, EINVAL, "it takes at most %d counters", LIMIT_COUNTERS);
	if (strlen(name) >= COUNTER_NAME_BYTES)
		return FAIL(why, EINVAL, "a name takes at most %d bytes", COUNTER_NAME_BYTES - 1);
	snprintf(count->names[count->count++], COUNTER_NAME_BYTES, "%s", name);
	return 0;
}

/* Commas may stand between the names too, as for `perf stat -e`. */
static int parse_count(struct words *words, struct command *command, struct failure *why)
{
	struct count_request *count = &command->count;

	if (words_accept(words, "off"))
		return 0;
	while (words_peek(words) && !words_peek_is(words, "every")) {
		SCOPED char *list = must_strdup(words_take(words));

		for (char *rest = list, *name; (name = strsep(&rest, ","));)
			if (*name && add_counter(count, name, why))
				return -EINVAL;
	}
	if (!count->count)
		return FAIL(why, EINVAL, "the names are missing: `gputrace counters` lists them");
	if (!words_accept(words, "every"))
		return 0;
	if (take_duration(words, &count->period_ns, why))
		return -EINVAL;
	if (count->period_ns < COUNT_PERIOD_MIN_NS || count->period_ns > COUNT_PERIOD_MAX_NS)
		return FAIL(why, EINVAL, "the period is from %s to %s",
			    exact_duration(COUNT_PERIOD_MIN_NS).text,
			    exact_duration(COUNT_PERIOD_MAX_NS).text);
	return 0;
}

static int parse_kernel_delay(struct words *words, struct fault_rule *rule, struct failure *why)
{
	const char *glob = words_take(words);

	if (!glob)
		return FAIL(why, EINVAL, "the kernel's name is missing");
	if (snprintf(rule->glob, sizeof(rule->glob), "%s", glob) >= FAULT_GLOB_BYTES)
		return FAIL(why, EINVAL, "a kernel pattern takes at most %d bytes: use *",
			    FAULT_GLOB_BYTES - 1);
	rule->kind = FAULT_DELAY_KERNEL;
	if (take_duration(words, &rule->duration_ns, why))
		return -EINVAL;
	return words_accept(words, "ranks") ? take_ranks(words, &rule->ranks, why) : 0;
}

static int parse_delay(struct words *words, struct command *command, struct failure *why)
{
	struct fault_rule *rule = &command->rule;

	rule->source = rule->destination = FAULT_ANY_RANK;
	rule->count = FAULT_EVERY_MESSAGE;
	if (words_accept(words, "kernel"))
		return parse_kernel_delay(words, rule, why);
	rule->kind = FAULT_DELAY_MESSAGE;
	if (take_rank(words, "the source rank", true, &rule->source, why) ||
	    take_rank(words, "the destination rank", true, &rule->destination, why) ||
	    take_duration(words, &rule->duration_ns, why))
		return -EINVAL;
	if (words_accept(words, "count"))
		return take_integer(words, "the count", 0, INT64_MAX / 2, &rule->count, why);
	return 0;
}

static bool accept_failure_mode(struct words *words, struct fault_rule *rule)
{
	for (uint32_t kind = FAULT_FAIL_SILENT; kind < FAULT_KIND_COUNT; kind++) {
		if (words_accept(words, failure_modes[kind])) {
			rule->kind = kind;
			return true;
		}
	}
	return false;
}

static int parse_fail(struct words *words, struct command *command, struct failure *why)
{
	struct fault_rule *rule = &command->rule;

	rule->kind = FAULT_FAIL_SILENT;
	rule->destination = FAULT_ANY_RANK;
	rule->count = FAULT_EVERY_MESSAGE;
	if (take_rank(words, "the rank", false, &rule->source, why))
		return -EINVAL;

	const bool has_mode = accept_failure_mode(words, rule);

	if (words_accept(words, "after") && take_duration(words, &rule->duration_ns, why))
		return -EINVAL;
	if (!has_mode)
		accept_failure_mode(words, rule);
	return 0;
}

struct command_form {
	enum command_kind kind;
	const char *usage; /* starts with the keyword */
	int (*parse)(struct words *words, struct command *command, struct failure *why);
	const char *help;
};

static const struct command_form forms[] = {
	{COMMAND_START, "start [for DURATION]", parse_start, "record"},
	{COMMAND_STOP, "stop", NULL, "pause; all that completed is readable"},
	{COMMAND_EXIT, "exit", NULL, "stop for good; the job runs on, untraced"},
	{COMMAND_MARK, "mark TEXT", NULL, "add a mark event"},
	{COMMAND_TRACE, "trace +API -API ...", parse_trace, "choose sources; `cat ctl` lists them"},
	{COMMAND_BUFFER, "buffer SIZE", parse_buffer, "set each thread's ring size"},
	{COMMAND_OVERFLOW, "overflow drop|block", parse_overflow,
	 "a full ring drops and counts, or waits"},
	{COMMAND_KEEP, "keep SIZE|DURATION|all", parse_keep,
	 "trim old events; tables still count all"},
	{COMMAND_SAMPLE, "sample [RATE] [for DURATION] [ranks LIST]", parse_sample,
	 "sample stacks into `profile`, RATE times a second"},
	{COMMAND_SAMPLE, "sample off", parse_sample, "end that"},
	{COMMAND_COUNT, "count NAME... [every DURATION]", parse_count,
	 "sample counters; `gputrace counters` lists them"},
	{COMMAND_COUNT, "count off", parse_count, "end that"},
	{COMMAND_STEP, "step NAME|auto", NULL, "name the range, call or mark that ends a step"},
	{COMMAND_ATTACH, "attach PID", parse_attach,
	 "trace a running process, or a launcher's ranks"},
	{COMMAND_DETACH, "detach [PID]", parse_detach, "let go of one process, or of all attached"},
	{COMMAND_EXPORT, "export FORMAT[,FORMAT] [from T] [to T] [last DURATION] [ranks LIST]",
	 parse_export, "write into export/"},
	{COMMAND_DELAY, "delay SRC DST DURATION [count N]", parse_delay,
	 "delay messages; * is any rank"},
	{COMMAND_DELAY, "delay kernel GLOB DURATION [ranks LIST]", parse_delay, "delay launches"},
	{COMMAND_FAIL, "fail RANK [after DURATION] [silent|kill|hang]", parse_fail, "fail a rank"},
	{COMMAND_HEAL, "heal", NULL, "remove all delay and fail rules"},
};

static int keyword_length(const struct command_form *form)
{
	return (int)strcspn(form->usage, " ");
}

static const struct command_form *find_form(const char *keyword, struct failure *why)
{
	for (const struct command_form *form = forms; form < forms + COUNT_OF(forms); form++)
		if (strlen(keyword) == (size_t)keyword_length(form) &&
		    !strncasecmp(keyword, form->usage, strlen(keyword)))
			return form;
	failure_set(why, "unknown command '%.60s'; the commands are", keyword);
	for (const struct command_form *form = forms; form < forms + COUNT_OF(forms); form++)
		if (form == forms || form->kind != form[-1].kind)
			failure_set(why, "%s %.*s", why->text, keyword_length(form), form->usage);
	return NULL;
}

bool command_may_begin(const char *text)
{
	while (blank_size(text))
		text += blank_size(text);

	const size_t length = strspn(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ");
	const char *rest = text + length;
	/* Nothing follows the letters, or only the first bytes of a BOM or of a no-break space. */
	const bool is_at_end = !*rest || (!isascii(*rest) && strlen(rest) < 3);

	for (const struct command_form *form = forms; form < forms + COUNT_OF(forms); form++)
		if (!strncasecmp(text, form->usage, length) &&
		    (is_at_end || length == (size_t)keyword_length(form)))
			return true;
	return false;
}

/* A mark's text is the user's: its case, its spaces and any # stay. */
static int parse_mark(const char *line, struct command *command, struct failure *why)
{
	const char *text = line + strlen("mark");

	while (blank_size(text))
		text += blank_size(text);
	if (!*text)
		return FAIL(why, EINVAL, "the text is missing");
	command->text = must_format("mark %s", text);
	command->mark = command->text + strlen("mark ");
	return 0;
}

/* So is a step's name, which may hold spaces. */
static int parse_step(const char *line, struct command *command, struct failure *why)
{
	const char *name = line + strlen("step");

	while (blank_size(name))
		name += blank_size(name);

	const char *comment = strstr(name - 1, " #");
	size_t length = comment ? (size_t)(comment + 1 - name) : strlen(name);

	while (length && isspace((unsigned char)name[length - 1]))
		length--;
	if (!length)
		return FAIL(why, EINVAL, "the name is missing");
	if (length >= STEP_NAME_BYTES)
		return FAIL(why, EINVAL, "a name takes at most %d bytes: use *",
			    STEP_NAME_BYTES - 1);
	command->text = must_format("step %.*s", (int)length, name);
	command->step =
		strcasecmp(command->text, "step auto") ? command->text + strlen("step ") : "";
	return 0;
}

static int parse_arguments(const struct command_form *form, struct words *words,
			   struct command *command, struct failure *why)
{
	const int error = form->parse ? form->parse(words, command, why) : 0;

	if (error)
		return error;
	if (words_peek(words))
		return FAIL(why, EINVAL, "'%.60s' does not belong here", words_peek(words));
	command->text = must_strdup(buffer_text(&words->taken));
	return 0;
}

static int parse_line(const char *line, struct command *command, struct failure *why)
{
	struct words words;
	int error = -EINVAL;

	words_open(&words, line);

	const struct command_form *form = find_form(words_peek(&words), why);

	if (form) {
		words_take_keyword(&words);
		command->kind = form->kind;
		if (form->kind == COMMAND_DELAY && words_peek_is(&words, "kernel"))
			form++;
		error = form->kind == COMMAND_MARK   ? parse_mark(line, command, why)
			: form->kind == COMMAND_STEP ? parse_step(line, command, why)
						     : parse_arguments(form, &words, command, why);
		if (error)
			failure_set(why, "'%.200s': %s (usage: %s)", line, why->text, form->usage);
	}
	words_close(&words);
	return error;
}

int commands_parse(const char *bytes, size_t size, struct command_list *list, struct failure *why)
{
	struct lines lines;

	*list = (struct command_list){0};
	if (size > LIMIT_COMMAND_BYTES)
		return FAIL(why, E2BIG, "commands take at most %s at a time",
			    exact_size(LIMIT_COMMAND_BYTES).text);

	int error = lines_open(&lines, bytes, size, why);

	for (const char *line; !error && (line = lines_next(&lines));) {
		struct command *command = ARRAY_PUSH(list->commands, list->count);

		command->line = lines.number;
		error = parse_line(line, command, why);
	}
	if (error) {
		commands_free(list);
		list->failed_line = lines.number;
	}
	lines_close(&lines);
	return error;
}

void commands_free(struct command_list *list)
{
	for (size_t i = 0; i < list->count; i++)
		free(list->commands[i].text);
	free(list->commands);
	*list = (struct command_list){0};
}

void commands_help(struct buffer *out)
{
	const int width = 24;

	for (size_t i = 0; i < COUNT_OF(forms); i++) {
		if (strlen(forms[i].usage) > (size_t)width)
			buffer_printf(out, "  %s\n  %*s %s\n", forms[i].usage, width, "",
				      forms[i].help);
		else
			buffer_printf(out, "  %-*s %s\n", width, forms[i].usage, forms[i].help);
	}
}

void format_trace_command(struct buffer *out, uint32_t sources)
{
	buffer_puts(out, "trace");
	for (unsigned bit = 0; bit < 32; bit++)
		if (SOURCES_ALL & SOURCE_OF(bit))
			buffer_printf(out, " %c%s", sources & SOURCE_OF(bit) ? '+' : '-',
				      source_name(bit));
}

void format_keep_command(struct buffer *out, struct keep_limit keep)
{
	if (keep.ns)
		buffer_printf(out, "keep %s", exact_duration(keep.ns).text);
	else if (keep.bytes)
		buffer_printf(out, "keep %s%s", exact_size(keep.bytes).text,
			      keep.bytes % KIB ? "B" : "");
	else
		buffer_puts(out, "keep all");
}

void format_sample_command(struct buffer *out, const struct sample_request *sample)
{
	if (!sample->rate) {
		buffer_puts(out, "sample off");
		return;
	}
	buffer_printf(out, "sample %" PRIu32, sample->rate);
	if (sample->duration_ns)
		buffer_printf(out, " for %s", exact_duration(sample->duration_ns).text);
	if (sample->ranks.count) {
		buffer_puts(out, " ranks ");
		format_ranks(out, &sample->ranks);
	}
}

void format_count_command(struct buffer *out, const struct count_request *count)
{
	buffer_puts(out, count->count ? "count" : "count off");
	for (size_t i = 0; i < count->count; i++)
		buffer_printf(out, " %s", count->names[i]);
	if (count->period_ns)
		buffer_printf(out, " every %s", exact_duration(count->period_ns).text);
}

static void format_rank(struct buffer *out, int32_t rank)
{
	if (rank == FAULT_ANY_RANK)
		buffer_puts(out, " *");
	else
		buffer_printf(out, " %d", rank);
}

void format_rule_command(struct buffer *out, const struct fault_rule *rule)
{
	const struct quantity duration = exact_duration(rule->duration_ns);

	if (rule->kind == FAULT_DELAY_MESSAGE) {
		buffer_puts(out, "delay");
		format_rank(out, rule->source);
		format_rank(out, rule->destination);
		buffer_printf(out, " %s", duration.text);
		if (rule->count != FAULT_EVERY_MESSAGE)
			buffer_printf(out, " count %" PRId64, rule->count);
	} else if (rule->kind == FAULT_DELAY_KERNEL) {
		buffer_printf(out, "delay kernel %s %s", rule->glob, duration.text);
		if (rule->ranks.count) {
			buffer_puts(out, " ranks ");
			format_ranks(out, &rule->ranks);
		}
	} else {
		buffer_printf(out, "fail %d", rule->source);
		if (rule->duration_ns)
			buffer_printf(out, " after %s", duration.text);
		buffer_printf(out, " %s", failure_modes[rule->kind]);
	}
}
