/* The commands of `ctl`. One table drives the parser and the help. */
#pragma once

#include "lib/abi/fault_rule.h"
#include "lib/abi/limits.h"
#include "lib/base/buffer.h"
#include "lib/ctl/formats.h"

enum command_kind {
	COMMAND_START,
	COMMAND_STOP,
	COMMAND_EXIT,
	COMMAND_MARK,
	COMMAND_TRACE,
	COMMAND_BUFFER,
	COMMAND_OVERFLOW,
	COMMAND_KEEP,
	COMMAND_ATTACH,
	COMMAND_DETACH,
	COMMAND_EXPORT,
	COMMAND_DELAY,
	COMMAND_FAIL,
	COMMAND_HEAL,
	COMMAND_SAMPLE,
	COMMAND_STEP,
	COMMAND_COUNT,
};

#define STEP_NAME_BYTES 256

/* At most one is not 0; both 0 keeps all. */
struct keep_limit {
	uint64_t bytes;
	int64_t ns;
};

#define SAMPLE_RATE_DEFAULT 100
#define SAMPLE_RATE_MAX 1000

struct sample_request {
	uint32_t rate;	     /* in Hz; 0 is off */
	int64_t duration_ns; /* 0 for no end */
	struct rank_set ranks;
};

#define COUNTER_NAME_BYTES 96
#define COUNT_PERIOD_MIN_NS INT64_C(100000)
#define COUNT_PERIOD_MAX_NS INT64_C(10000000000)

struct count_request {
	size_t count;	   /* 0 is off */
	int64_t period_ns; /* 0 for each kind's usual one */
	char names[LIMIT_COUNTERS][COUNTER_NAME_BYTES];
};

struct command {
	enum command_kind kind;
	unsigned line;
	char *text; /* the line, tidied; it parses to the same command */
	union {
		int64_t duration_ns; /* of `start`; 0 for no end */
		const char *mark;    /* within `text` */
		const char *step;    /* likewise; empty for `step auto` */
		struct {
			uint32_t add, remove;
		} sources;
		uint64_t ring_bytes;
		bool blocks_when_full;
		struct keep_limit keep;
		int32_t pid; /* 0 is all, for `detach` */
		struct export_request export;
		struct sample_request sample;
		struct count_request count;
		struct fault_rule rule; /* without its number and time of issue */
	};
};

struct command_list {
	struct command *commands;
	size_t count;
	unsigned failed_line; /* 0 if the fault was in no one line */
};

/* Parses every line or none. Returns 0, or -EINVAL or -E2BIG with the reason. */
int commands_parse(const char *bytes, size_t size, struct command_list *list, struct failure *why);
void commands_free(struct command_list *list);

/* Whether a line that starts with this text could yet be a command, as far as its keyword goes. */
bool command_may_begin(const char *text);

/* A line for each form of each command. */
void commands_help(struct buffer *out);

/* These give a command's line, without the newline. */
void format_trace_command(struct buffer *out, uint32_t sources);
void format_keep_command(struct buffer *out, struct keep_limit keep);
void format_sample_command(struct buffer *out, const struct sample_request *sample);
void format_count_command(struct buffer *out, const struct count_request *count);
void format_rule_command(struct buffer *out, const struct fault_rule *rule);
