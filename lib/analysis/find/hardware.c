#include "lib/analysis/find/hardware.h"

#include <sys/param.h>

#include "lib/base/memory.h"
#include "lib/text/units.h"

/* With less of the time covered, the readings say nothing about the rest. */
#define LEAST_COVERED 0.25
/* A device that is less busy than this may lower its clock for that reason. */
#define BUSY_PCT 10

/* The time that a rank's main lane spent in calls between two moments. */
static int64_t time_in_calls(const struct model *model, uint32_t rank, int64_t from, int64_t to)
{
	const struct lane *lane = &model->lanes[model->ranks[rank].first_lane];
	uint32_t op = lane->first_op + 1, high = lane->end_op;
	int64_t ns = 0;

	while (op < high) {
		const uint32_t middle = op + (high - op) / 2;

		if (model->time[END_OF(middle)] <= from)
			op = middle + 1;
		else
			high = middle;
	}
	for (; op < lane->end_op && model->time[START_OF(op)] < to; op++)
		ns += MIN(model->time[END_OF(op)], to) - MAX(model->time[START_OF(op)], from);
	return ns;
}

static void add_turn(struct rank_turns *turns, const struct model *model, uint32_t rank,
		     const struct turn *turn)
{
	const int64_t start = turn->start - model->extent.from_ns;
	const int64_t end = turn->end - model->extent.from_ns;
	const int64_t from = MAX(start, 0), to = MIN(end, model->length_ns);

	if (to <= from)
		return;

	const double share = (double)(to - from) / (double)(end - start);
	const int64_t working_ns = to - from - time_in_calls(model, rank, from, to);

	turns->cpus = !turns->covered_ns || turns->cpus == turn->cpus ? turn->cpus : NULL;
	turns->covered_ns += to - from;
	turns->running_ns += (int64_t)(share * (double)turn->running_ns);
	turns->queued_ns += (int64_t)(share * (double)turn->queued_ns);
	turns->working_ns += working_ns;
	turns->queued_at_work_ns += MAX(turn->queued_ns - (end - start - working_ns), 0);
}

static void add_users(struct device_health *device, const struct model *model, const char *list)
{
	struct rank_set users;
	struct failure why;

	if (device->rank_count || !*list || parse_ranks(list, &users, &why))
		return;
	for (uint32_t rank = 0; rank < model->rank_count; rank++)
		if (model->ranks[rank].node == device->node &&
		    rank_set_has(&users, model->ranks[rank].number))
			*ARRAY_PUSH(device->ranks, device->rank_count) = rank;
}

static void add_to_mean(double *mean, size_t *count, int64_t value)
{
	*mean += ((double)value - *mean) / (double)++*count;
}

static void add_vitals(struct device_health *device, const struct vitals *vitals)
{
	device->readings++;
	device->throttled += vitals->throttle != NULL;
	device->throttle = device->throttle ?: vitals->throttle;
	if (vitals->busy_pct >= 0)
		add_to_mean(&device->busy_pct, &device->busy_readings, vitals->busy_pct);
	if (vitals->clock_mhz > 0 && (vitals->busy_pct < 0 || vitals->busy_pct >= BUSY_PCT))
		add_to_mean(&device->clock_mhz, &device->clock_readings, vitals->clock_mhz);
}

/* The latest first, since ranks come to a device one by one. */
static void add_devices(struct hardware *hardware, const struct model *model)
{
	struct map places = {0};

	for (size_t i = model->words.vitals_count; i--;) {
		const struct vitals *vitals = &model->words.vitals[i];
		const uint64_t key[] = {vitals->node, (uint64_t)vitals->number};

		if (vitals->ts < model->extent.from_ns ||
		    vitals->ts > model->extent.from_ns + model->length_ns)
			continue;

		size_t *place = map_get(&places, key, sizeof(key), sizeof(*place));

		if (!*place || !hardware->device_count) {
			*ARRAY_PUSH(hardware->devices, hardware->device_count) =
				(struct device_health){vitals->node, vitals->number,
						       .host = vitals->host};
			*place = hardware->device_count;
		}

		struct device_health *device = &hardware->devices[*place - 1];

		if (!device->readings)
			add_users(device, model, vitals->ranks->text);
		add_vitals(device, vitals);
	}
	map_free(&places);
}

static int by_place(const void *left, const void *right)
{
	const struct device_health *a = left, *b = right;

	return strverscmp(a->host->text, b->host->text) ?: ORDER(a->node, b->node) ?: ORDER(a->number, b->number);
}

struct hardware hardware_of(const struct model *model)
{
	struct hardware hardware = {
		.turns = must_calloc(model->rank_count + 1, sizeof(*hardware.turns))};

	for (size_t i = 0; i < model->words.turn_count; i++) {
		const struct turn *turn = &model->words.turns[i];
		const uint32_t rank = rank_index(model, turn->rank);

		if (rank != NONE && model->ranks[rank].tid == turn->tid &&
		    model->ranks[rank].process_key == turn->process_key)
			add_turn(&hardware.turns[rank], model, rank, turn);
	}
	add_devices(&hardware, model);
	ARRAY_SORT(hardware.devices, hardware.device_count, by_place);
	return hardware;
}

void hardware_free(struct hardware *hardware)
{
	for (size_t i = 0; i < hardware->device_count; i++)
		free(hardware->devices[i].ranks);
	free(hardware->devices);
	free(hardware->turns);
}

static bool is_covered(const struct rank_turns *turns, const struct model *model)
{
	return (double)turns->covered_ns >= LEAST_COVERED * (double)model->length_ns;
}

/* How long the median peer is queued for each ns that it runs, in thousandths; or -1. */
static int64_t usual_queueing(const struct hardware *hardware, const struct model *model,
			      const bool *is_slow)
{
	SCOPED int64_t *ratios = must_calloc(model->rank_count, sizeof(*ratios));
	size_t count = 0;

	for (size_t rank = 0; rank < model->rank_count; rank++) {
		const struct rank_turns *turns = &hardware->turns[rank];

		if (!is_slow[rank] && is_covered(turns, model))
			ratios[count++] = (int64_t)(1000 * (double)turns->queued_ns /
						    (double)MAX(turns->running_ns, 1000));
	}
	return count ? quantile_of(ratios, count, 0.5) : -1;
}

/*
 * On a crowded machine a rank with more work also queues more. So only the queueing counts that it
 * has beyond its peers' for each ns of running.
 */
static double share_descheduled(const struct hardware *hardware, const struct model *model,
				const struct cause *cause, const bool *is_slow)
{
	const int64_t usual = usual_queueing(hardware, model, is_slow);
	double least = 1;

	for (size_t i = 0; i < cause->rank_count; i++) {
		const struct rank_turns *turns = &hardware->turns[cause->ranks[i]];

		if (usual < 0 || !is_covered(turns, model))
			return 0;

		const int64_t ran_ns =
			MIN(turns->running_ns, turns->working_ns - turns->queued_at_work_ns);
		const double beyond_ns =
			(double)turns->queued_at_work_ns - (double)ran_ns * (double)usual / 1000;

		least = MIN(least, beyond_ns / (double)turns->covered_ns *
					   (double)model->length_ns / (double)cause->excess_ns);
	}
	return least;
}

static int64_t usual_clock(const struct hardware *hardware, const bool *is_slow)
{
	SCOPED int64_t *clocks = must_calloc(hardware->device_count + 1, sizeof(*clocks));
	size_t count = 0;

	for (const struct device_health *device = hardware->devices;
	     device < hardware->devices + hardware->device_count; device++)
		if (device->rank_count && !is_slow[*device->ranks] && device->clock_readings)
			clocks[count++] = (int64_t)device->clock_mhz;
	return count ? quantile_of(clocks, count, 0.5) : 0;
}

/* A kernel's time is taken to go inversely with the clock. */
static double share_throttled(const struct hardware *hardware, const struct model *model,
			      struct cause *cause, const bool *is_slow)
{
	SCOPED double *clock_mhz = must_calloc(model->rank_count, sizeof(*clock_mhz));
	SCOPED int64_t *kernel_ns = must_calloc(model->rank_count, sizeof(*kernel_ns));
	const int64_t usual_mhz = usual_clock(hardware, is_slow);
	double least = 1;

	FOR_EACH_CELL(model)
		if (activity_of(model, cell)->kind == KIND_KERNEL)
			kernel_ns[cell->rank] += cell->total_ns;
	for (const struct device_health *device = hardware->devices;
	     device < hardware->devices + hardware->device_count; device++)
		for (size_t i = 0; device->throttled && i < device->rank_count; i++)
			clock_mhz[device->ranks[i]] = device->clock_mhz;
	for (size_t i = 0; i < cause->rank_count; i++) {
		const uint32_t rank = cause->ranks[i];

		if (!usual_mhz || clock_mhz[rank] <= 0)
			return 0;
		least = MIN(least, (double)kernel_ns[rank] *
					   (1 - clock_mhz[rank] / (double)usual_mhz) /
					   (double)cause->excess_ns);
	}
	cause->hindrance.clock_mhz = (int64_t)clock_mhz[model->cells[cause->cell].rank];
	cause->hindrance.usual_mhz = usual_mhz;
	return least;
}

void hardware_explain(const struct hardware *hardware, const struct model *model,
		      struct cause *cause)
{
	if (cause->type != CAUSE_SLOW_RANKS || cause->excess_ns <= 0 || cause->kind == KIND_COPY ||
	    cause->kind == KIND_TRANSFER)
		return;

	SCOPED bool *is_slow = must_calloc(model->rank_count, sizeof(*is_slow));

	for (size_t i = 0; i < cause->rank_count; i++)
		is_slow[cause->ranks[i]] = true;
	cause->hindrance.share = cause->kind == KIND_KERNEL
					 ? share_throttled(hardware, model, cause, is_slow)
					 : share_descheduled(hardware, model, cause, is_slow);
}
