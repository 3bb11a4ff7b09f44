#include "lib/analysis/sharing.h"

#include "lib/analysis/phrases.h"
#include "lib/waits/render/rank_list.h"

#define MOST_LINES 3 /* of each kind */
#define IDLE_PCT 5
#define NOTABLE_QUEUEING 0.2

struct paragraph {
	struct buffer *out;
	struct buffer line;
	size_t count; /* of this kind, shown or not */
};

static void end_line(struct paragraph *lines)
{
	if (++lines->count <= MOST_LINES)
		end_sentence(lines->out, &lines->line);
	lines->line.size = 0;
}

static void end_kind(struct paragraph *lines, const char *what)
{
	if (lines->count > MOST_LINES)
		buffer_printf(lines->out, "The same holds for %zu more %s%s.\n",
			      lines->count - MOST_LINES, what,
			      lines->count == MOST_LINES + 1 ? "" : "s");
	lines->count = 0;
}

struct core {
	struct rank_list ranks;
	const struct name *cpus;
	int64_t covered_ns, queued_ns;
};

static void tell_shared_cores(struct paragraph *lines, const struct model *model,
			      const struct rank_turns *turns, bool *is_told)
{
	struct map cores = {0};

	for (size_t rank = 0; rank < model->rank_count; rank++) {
		const uint64_t key[] = {model->ranks[rank].node, (uintptr_t)turns[rank].cpus};

		if (!turns[rank].cpus)
			continue;

		struct core *core = map_get(&cores, key, sizeof(key), sizeof(*core));

		rank_list_add(&core->ranks, model->ranks[rank].number);
		core->cpus = turns[rank].cpus;
		core->covered_ns += turns[rank].covered_ns;
		core->queued_ns += turns[rank].queued_ns;
	}
	for (size_t i = 0; i < cores.count; i++) {
		struct core *core = cores.values[i];

		if (core->ranks.count < 2) {
			free(core->ranks.ranks);
			continue;
		}
		for (size_t j = 0; j < core->ranks.count; j++)
			is_told[rank_index(model, core->ranks.ranks[j])] = true;
		rank_list_phrase(&lines->line, &core->ranks, true);
		buffer_printf(&lines->line,
			      " are bound to one core (CPU %s), and wait for it %.0f%% of the time",
			      core->cpus->text,
			      100 * (double)core->queued_ns / (double)core->covered_ns);
		end_line(lines);
	}
	end_kind(lines, "core");
	map_free(&cores);
}

static void tell_queueing(struct paragraph *lines, const struct model *model,
			  const struct rank_turns *turns, const bool *is_told)
{
	struct rank_list ranks = {0};
	double shares = 0;

	for (size_t rank = 0; rank < model->rank_count; rank++) {
		const double share = (double)turns[rank].queued_at_work_ns /
				     (double)(turns[rank].covered_ns ?: 1);

		if (!is_told[rank] && share >= NOTABLE_QUEUEING) {
			rank_list_add(&ranks, model->ranks[rank].number);
			shares += share;
		}
	}
	if (!ranks.count)
		return;

	const size_t count = rank_list_phrase(&lines->line, &ranks, true);

	buffer_printf(&lines->line, " %s work but no processor for at least %.0f%% of the time",
		      count == 1 ? "has" : "have", 100 * shares / (double)count);
	end_line(lines);
	lines->count = 0;
}

static size_t put_users(struct buffer *line, const struct model *model,
			const struct device_health *device, bool capital)
{
	struct rank_list ranks = {0};

	for (size_t i = 0; i < device->rank_count; i++)
		rank_list_add(&ranks, model->ranks[device->ranks[i]].number);
	return rank_list_phrase(line, &ranks, capital);
}

static const struct device_health *idle_beside(const struct hardware *hardware,
					       const struct device_health *shared)
{
	for (const struct device_health *device = hardware->devices;
	     device < hardware->devices + hardware->device_count; device++)
		if (device->node == shared->node && !device->rank_count && device->busy_readings &&
		    device->busy_pct < IDLE_PCT)
			return device;
	return NULL;
}

static void tell_devices(struct paragraph *lines, const struct model *model,
			 const struct hardware *hardware)
{
	const struct device_health *const end = hardware->devices + hardware->device_count;

	for (const struct device_health *device = hardware->devices; device < end; device++) {
		const struct device_health *idle =
			device->rank_count > 1 ? idle_beside(hardware, device) : NULL;

		if (!idle)
			continue;
		put_users(&lines->line, model, device, true);
		buffer_printf(&lines->line,
			      " share one GPU, device %d of %s, while device %d there is idle",
			      device->number, device->host->text, idle->number);
		end_line(lines);
	}
	end_kind(lines, "device");
	for (const struct device_health *device = hardware->devices; device < end; device++) {
		if (!device->rank_count || !device->throttled)
			continue;
		buffer_printf(&lines->line, "Device %d of %s, which serves ", device->number,
			      device->host->text);
		put_users(&lines->line, model, device, false);
		buffer_printf(&lines->line, ", throttles (%s) in %zu of %zu readings",
			      device->throttle->text, device->throttled, device->readings);
		end_line(lines);
	}
	end_kind(lines, "device");
}

void tell_of_hardware(struct buffer *out, const struct analysis *analysis)
{
	const struct model *model = &analysis->model;
	const struct cause *top = analysis->causes.items;
	SCOPED bool *is_told = must_calloc(model->rank_count + 1, sizeof(*is_told));
	struct paragraph lines = {.out = out};

	if (analysis->verdict.kind == VERDICT_RANKS && top->kind != KIND_KERNEL &&
	    top->hindrance.share >= HINDERS_IN_PART)
		for (size_t i = 0; i < top->rank_count; i++)
			is_told[top->ranks[i]] = true;
	tell_shared_cores(&lines, model, analysis->hardware.turns, is_told);
	tell_queueing(&lines, model, analysis->hardware.turns, is_told);
	tell_devices(&lines, model, &analysis->hardware);
	buffer_free(&lines.line);
}
