/* What OTF2's events refer to: regions, attributes and metrics. Each is defined when first needed.
 */
#pragma once

#include "lib/base/readings.h"
#include "lib/export/otf2/archive.h"

#define NO_OPERATION UINT8_MAX

struct region {
	OTF2_RegionRef self;
	OTF2_RegionRole role;
	OTF2_CollectiveOp operation;  /* or NO_OPERATION */
	bool receives, is_persistent; /* of the request that such a call makes */
};

/* Zero all but `archive`. */
struct terms {
	struct otf2_archive *archive;
	struct map regions, attributes, lines, metrics;
	OTF2_Type *attribute_types;
	uint32_t paradigms; /* a bit for each that is defined */
	/* Shortcuts, with 1 more than the attribute, or 0. */
	OTF2_AttributeRef of_fields[EVENT_TYPE_COUNT][EVENT_MAX_FIELDS];
	OTF2_AttributeRef site, function, line, unfinished;
};

void terms_free(struct terms *terms);

const struct region *terms_region(struct terms *terms, const struct event *event);
OTF2_MetricRef terms_metric(struct terms *terms, const struct reading *reading);

/* Gives pairs of an attribute and its value's bits, and returns how many numbers those are. */
#define ATTRIBUTES_MAX (EVENT_MAX_FIELDS + 4)
size_t terms_attributes(struct terms *terms, const struct event *event,
			uint64_t pairs[static 2 * ATTRIBUTES_MAX]);
