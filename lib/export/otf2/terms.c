#include "lib/export/otf2/terms.h"

#include <fnmatch.h>
#include <string.h>

#include "lib/export/writer.h"

#define TERM_BYTES 96

static const struct paradigm {
	OTF2_Paradigm self;
	OTF2_ParadigmClass class;
	const char *name;
} paradigms[API_COUNT] = {
	[API_MPI] = {OTF2_PARADIGM_MPI, OTF2_PARADIGM_CLASS_PROCESS, "MPI"},
	[API_OPENCL] = {OTF2_PARADIGM_OPENCL, OTF2_PARADIGM_CLASS_ACCELERATOR, "OpenCL"},
	[API_CUDA] = {OTF2_PARADIGM_CUDA, OTF2_PARADIGM_CLASS_ACCELERATOR, "CUDA"},
	[API_HIP] = {OTF2_PARADIGM_HIP, OTF2_PARADIGM_CLASS_ACCELERATOR, "HIP"},
};

/* By a communicating call's name. The first that matches holds. */
static const struct kind_of_call {
	const char *pattern;
	OTF2_RegionRole role;
	OTF2_CollectiveOp operation;
} kinds_of_call[] = {
#define COLLECTIVE(pattern, role, operation)                                             \
	{                                                                                \
		"*" pattern "*", OTF2_REGION_ROLE_##role, OTF2_COLLECTIVE_OP_##operation \
	}
	COLLECTIVE("barrier", BARRIER, BARRIER),
	COLLECTIVE("bcast", COLL_ONE2ALL, BCAST),
	COLLECTIVE("broadcast", COLL_ONE2ALL, BCAST),
	COLLECTIVE("reduce_scatter_block", COLL_ALL2ALL, REDUCE_SCATTER_BLOCK),
	COLLECTIVE("reduce*scatter", COLL_ALL2ALL, REDUCE_SCATTER),
	COLLECTIVE("all*gatherv", COLL_ALL2ALL, ALLGATHERV),
	COLLECTIVE("all*gather", COLL_ALL2ALL, ALLGATHER),
	COLLECTIVE("all*reduce", COLL_ALL2ALL, ALLREDUCE),
	COLLECTIVE("alltoallv", COLL_ALL2ALL, ALLTOALLV),
	COLLECTIVE("alltoallw", COLL_ALL2ALL, ALLTOALLW),
	COLLECTIVE("all*to*all", COLL_ALL2ALL, ALLTOALL),
	COLLECTIVE("gatherv", COLL_ALL2ONE, GATHERV),
	COLLECTIVE("gather", COLL_ALL2ONE, GATHER),
	COLLECTIVE("scatterv", COLL_ONE2ALL, SCATTERV),
	COLLECTIVE("scatter", COLL_ONE2ALL, SCATTER),
	COLLECTIVE("reduce", COLL_ALL2ONE, REDUCE),
	COLLECTIVE("exscan", COLL_OTHER, EXSCAN),
	COLLECTIVE("scan", COLL_OTHER, SCAN),
#undef COLLECTIVE
	{"*send*", OTF2_REGION_ROLE_POINT2POINT, NO_OPERATION},
	{"*recv*", OTF2_REGION_ROLE_POINT2POINT, NO_OPERATION},
	{"*_file_*", OTF2_REGION_ROLE_FILE_IO, NO_OPERATION},
	{"*", OTF2_REGION_ROLE_FUNCTION, NO_OPERATION},
};

void terms_free(struct terms *terms)
{
	map_free(&terms->regions);
	map_free(&terms->attributes);
	map_free(&terms->lines);
	map_free(&terms->metrics);
	free(terms->attribute_types);
}

static bool matches(const char *pattern, const struct name *name)
{
	return !fnmatch(pattern, name->text, FNM_CASEFOLD);
}

static void classify_call(struct region *region, const struct name *name)
{
	const struct kind_of_call *kind = kinds_of_call;

	while (kind->pattern[1] && !matches(kind->pattern, name))
		kind++;
	region->role = matches("*neighbor*", name) ? OTF2_REGION_ROLE_COLL_OTHER : kind->role;
	region->operation = kind->operation;
	region->receives = matches("*recv*", name);
	region->is_persistent = matches("*_init*", name);
}

static OTF2_Paradigm paradigm_of(struct terms *terms, const struct event *event)
{
	const struct paradigm *paradigm = &paradigms[event->api];

	if (event->type == EVENT_SAMPLE)
		return OTF2_PARADIGM_SAMPLING;
	if (event->type == EVENT_RANGE || event->type == EVENT_MARK)
		return OTF2_PARADIGM_USER;
	if (paradigm->name && !(terms->paradigms >> event->api & 1)) {
		const OTF2_StringRef name = otf2_string(terms->archive, paradigm->name);

		DEFINE(terms->archive, Paradigm, paradigm->self, name, paradigm->class);
		terms->paradigms |= 1U << event->api;
	}
	return paradigm->self;
}

static void define_region(struct terms *terms, struct region *region, enum event_type sort,
			  const struct event *event)
{
	struct otf2_archive *archive = terms->archive;
	SCOPED char *copy =
		sort == EVENT_COPY
			? must_format("copy %s", copy_kind_names[event->field[COPY_KIND].integer])
			: NULL;
	const OTF2_StringRef name =
		copy ? otf2_string(archive, copy) : otf2_name(archive, event->name);
	SCOPED char *about = must_format("%s %s", api_names[event->api], event_schemas[sort].type);
	const OTF2_StringRef description = otf2_string(archive, about);
	const OTF2_Paradigm paradigm = paradigm_of(terms, event);

	*region = (struct region){(OTF2_RegionRef)terms->regions.count - 1,
				  sort == EVENT_COPY	? OTF2_REGION_ROLE_DATA_TRANSFER
				  : sort == EVENT_RANGE ? OTF2_REGION_ROLE_CODE
				  : sort == EVENT_MARK	? OTF2_REGION_ROLE_ARTIFICIAL
							: OTF2_REGION_ROLE_FUNCTION,
				  .operation = NO_OPERATION};
	if (sort == EVENT_CALL && api_has(event->api, TRAIT_COMMUNICATES))
		classify_call(region, event->name);
	task_charge(archive->task, TERM_BYTES);
	DEFINE(archive, Region, region->self, name, name, description, region->role, paradigm,
	       OTF2_REGION_FLAG_NONE, OTF2_UNDEFINED_STRING, 0, 0);
}

const struct region *terms_region(struct terms *terms, const struct event *event)
{
	const enum event_type sort = member_field(event->type) >= 0 ? EVENT_CALL : event->type;
	const uint32_t key[] = {sort, event->api,
				sort == EVENT_COPY ? (uint32_t)event->field[COPY_KIND].integer
						   : event->name->index};
	struct region *region = map_find(&terms->regions, key, sizeof(key));

	if (!region) {
		region = map_add(&terms->regions, key, sizeof(key), sizeof(*region));
		define_region(terms, region, sort, event);
	}
	return region;
}

OTF2_MetricRef terms_metric(struct terms *terms, const struct reading *reading)
{
	struct otf2_archive *archive = terms->archive;
	/* Its name is interned or constant, so the address can stand for it. */
	const int64_t key[] = {(intptr_t)reading->name, reading->device};
	OTF2_MetricRef *metric = map_find(&terms->metrics, key, sizeof(key));

	if (metric)
		return *metric;

	SCOPED char *title = reading_title(reading);
	const OTF2_StringRef name = otf2_string(archive, title),
			     unit = otf2_string(archive, reading->unit);

	metric = map_add(&terms->metrics, key, sizeof(key), sizeof(*metric));
	*metric = (OTF2_MetricRef)terms->metrics.count - 1;
	task_charge(archive->task, TERM_BYTES);
	DEFINE(archive, MetricMember, *metric, name, name, OTF2_METRIC_TYPE_OTHER,
	       OTF2_METRIC_ABSOLUTE_POINT, OTF2_TYPE_DOUBLE, OTF2_BASE_DECIMAL, 0, unit);
	DEFINE(archive, MetricClass, *metric, 1, metric, OTF2_METRIC_ASYNCHRONOUS,
	       OTF2_RECORDER_KIND_UNKNOWN);
	return *metric;
}

/* `known` is its shortcut. */
static OTF2_AttributeRef attribute(struct terms *terms, OTF2_AttributeRef *known, const char *key,
				   const char *suffix, OTF2_Type type)
{
	if (*known)
		return *known - 1;

	SCOPED char *text = must_format("%s%s", key, suffix);
	const OTF2_StringRef name = otf2_string(terms->archive, text);
	const uint32_t identity[] = {name, type};
	size_t count = terms->attributes.count;
	OTF2_AttributeRef *shared =
		map_get(&terms->attributes, identity, sizeof(identity), sizeof(*shared));

	if (!*shared) {
		*ARRAY_PUSH(terms->attribute_types, count) = type;
		*shared = (OTF2_AttributeRef)count;
		DEFINE(terms->archive, Attribute, *shared - 1, name, name, type);
	}
	*known = *shared;
	return *known - 1;
}

/* OTF2_UNDEFINED_SOURCE_CODE_LOCATION unless the site is FILE:LINE. */
static OTF2_SourceCodeLocationRef line_of(struct terms *terms, const struct name *site)
{
	OTF2_SourceCodeLocationRef *known =
		map_find(&terms->lines, &site->index, sizeof(site->index));
	size_t file_length;
	const uint32_t line = known ? 0 : site_line(site, &file_length);

	if (line) {
		SCOPED char *text = must_have(strndup(site->text, file_length));
		const OTF2_StringRef file = otf2_string(terms->archive, text);

		known = map_add(&terms->lines, &site->index, sizeof(site->index), sizeof(*known));
		*known = (OTF2_SourceCodeLocationRef)terms->lines.count - 1;
		DEFINE(terms->archive, SourceCodeLocation, *known, file, line);
	}
	return known ? *known : OTF2_UNDEFINED_SOURCE_CODE_LOCATION;
}

static uint64_t *put_site(struct terms *terms, const struct event *event, uint64_t *at)
{
	const OTF2_SourceCodeLocationRef line = line_of(terms, event->site);

	*at++ = attribute(terms, &terms->site, "site", "", OTF2_TYPE_STRING);
	*at++ = otf2_name(terms->archive, event->site);
	if (event->function->length) {
		*at++ = attribute(terms, &terms->function, "function", "", OTF2_TYPE_STRING);
		*at++ = otf2_name(terms->archive, event->function);
	}
	if (line != OTF2_UNDEFINED_SOURCE_CODE_LOCATION) {
		*at++ = attribute(terms, &terms->line, "SOURCE_CODE_LOCATION", "",
				  OTF2_TYPE_SOURCE_CODE_LOCATION);
		*at++ = line;
	}
	return at;
}

static uint64_t *put_fields(struct terms *terms, const struct event *event, uint64_t *at)
{
	static const char *const axes[] = {"_x", "_y", "_z"};

	for (unsigned i = 0, axis = 0; i < event_field_count(event->type); i++) {
		const struct field_schema *schema = &event_schemas[event->type].fields[i];
		const union field value = event->field[i];
		const bool is_text = schema->kind == FIELD_TEXT || schema->kind == FIELD_CHOICE;

		axis = schema->kind == FIELD_TRIPLE_REST ? axis + 1 : 0;
		if (!event_shows_field(event, i))
			continue;
		*at++ = attribute(terms, &terms->of_fields[event->type][i], schema->key,
				  axis || schema->kind == FIELD_TRIPLE ? axes[axis % COUNT_OF(axes)]
								       : "",
				  is_text ? OTF2_TYPE_STRING : OTF2_TYPE_INT64);
		*at++ = !is_text ? (uint64_t)field_shown(schema, value.integer)
			: schema->kind == FIELD_TEXT
				? otf2_name(terms->archive, value.text)
				: otf2_string(terms->archive, schema->choices[value.integer]);
	}
	return at;
}

size_t terms_attributes(struct terms *terms, const struct event *event,
			uint64_t pairs[static 2 * ATTRIBUTES_MAX])
{
	uint64_t *at = event->site->length ? put_site(terms, event, pairs) : pairs;

	/* A message's or a collective's fields have a record of their own. */
	if (member_field(event->type) < 0)
		at = put_fields(terms, event, at);
	if (event->flags & EVENT_UNFINISHED) {
		*at++ = attribute(terms, &terms->unfinished, "unfinished", "", OTF2_TYPE_INT64);
		*at++ = true;
	}
	return (size_t)(at - pairs);
}
