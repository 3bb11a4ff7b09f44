#include "lib/export/otf2/records.h"

#include <errno.h>

#define RECORDS_PER_ADVANCE 16384

_Static_assert(1 + 5 + ATTRIBUTES_MAX * (5 + VARINT_MAX_BYTES) <= SORTER_RECORD_MAX,
	       "a region and its attributes must fit");

struct writing {
	struct records *records;
	const struct terms *terms;
	const struct communicators *communicators;
	OTF2_AttributeList *attributes;
	OTF2_EvtWriter *writer;
	OTF2_RegionRef open[PLACING_DEPTH_MAX];
	size_t depth;
	uint64_t done;
	struct timed key; /* of the next record, with a `ts` of 0 after the last */
	struct reader record;
};

void records_open(struct records *records, struct otf2_archive *archive)
{
	*records = (struct records){.archive = archive};
	sorter_open(&records->sorter, archive->task);
}

void records_close(struct records *records)
{
	sorter_close(&records->sorter);
}

void records_add(struct records *records, uint64_t location, int64_t ts, enum record kind,
		 const uint64_t *numbers, size_t count)
{
	struct otf2_archive *archive = records->archive;

	if (archive->error)
		return;

	uint8_t *at = varint_write(sorter_reserve(&records->sorter), kind);

	for (size_t i = 0; i < count; i++)
		at = varint_write(at, numbers[i]);
	records->count++;
	/* The heavier comes first. */
	archive->error = sorter_add(&records->sorter, (int64_t)location,
				    (uint64_t)(archive->last_ns - ts), at);
}

static OTF2_ErrorCode enter(struct writing *writing, OTF2_TimeStamp time, const uint64_t *numbers,
			    size_t count)
{
	for (const uint64_t *pair = numbers + 1; pair < numbers + count; pair += 2) {
		const OTF2_Type type = writing->terms->attribute_types[pair[0]];
		OTF2_AttributeValue value = {.int64 = (int64_t)pair[1]};

		if (type != OTF2_TYPE_INT64)
			value.uint32 = (uint32_t)pair[1]; /* as every reference is */
		OTF2_AttributeList_AddAttribute(writing->attributes, (OTF2_AttributeRef)pair[0],
						type, value);
	}
	writing->open[writing->depth++] = (OTF2_RegionRef)numbers[0];
	return OTF2_EvtWriter_Enter(writing->writer, writing->attributes, time,
				    (OTF2_RegionRef)numbers[0]);
}

static OTF2_ErrorCode communicate(const struct writing *writing, enum record kind,
				  OTF2_TimeStamp time, const uint64_t *numbers)
{
	OTF2_EvtWriter *writer = writing->writer;
	const OTF2_CommRef comm = (OTF2_CommRef)numbers[NUMBER_COMM];
	const int32_t rank = (int32_t)numbers[NUMBER_RANK];
	const uint32_t other = kind == RECORD_COLLECTIVE && rank < 0
				       ? OTF2_COLLECTIVE_ROOT_NONE
				       : communicators_position(writing->communicators, comm, rank);
	const uint32_t tag = (uint32_t)numbers[NUMBER_TAG];
	const uint64_t request = numbers[NUMBER_REQUEST], bytes = numbers[NUMBER_BYTES];
	const uint64_t received = numbers[NUMBER_BYTES_RECEIVED];

	if (kind == RECORD_SEND)
		return request ? OTF2_EvtWriter_MpiIsend(writer, NULL, time, other, comm, tag,
							 bytes, request)
			       : OTF2_EvtWriter_MpiSend(writer, NULL, time, other, comm, tag,
							bytes);
	if (kind == RECORD_RECV)
		return request ? OTF2_EvtWriter_MpiIrecv(writer, NULL, time, other, comm, tag,
							 bytes, request)
			       : OTF2_EvtWriter_MpiRecv(writer, NULL, time, other, comm, tag,
							bytes);
	return request ? OTF2_EvtWriter_NonBlockingCollectiveComplete(
				 writer, NULL, time, (OTF2_CollectiveOp)tag, comm, other, bytes,
				 received, request)
		       : OTF2_EvtWriter_MpiCollectiveEnd(writer, NULL, time, (OTF2_CollectiveOp)tag,
							 comm, other, bytes, received);
}

static OTF2_ErrorCode write_record(struct writing *writing)
{
	OTF2_EvtWriter *writer = writing->writer;
	const OTF2_TimeStamp time =
		(uint64_t)writing->records->archive->last_ns - writing->key.weight;
	const enum record kind = (enum record)get_number(&writing->record);
	uint64_t numbers[RECORD_NUMBERS_MAX] = {0};
	size_t count = 0;

	while (reader_left(&writing->record) && count < COUNT_OF(numbers))
		numbers[count++] = get_number(&writing->record);
	switch (kind) {
	case RECORD_ENTER:
		return enter(writing, time, numbers, count);
	case RECORD_LEAVE:
		return OTF2_EvtWriter_Leave(writer, NULL, time, writing->open[--writing->depth]);
	case RECORD_JOIN:
		return *numbers ? OTF2_EvtWriter_NonBlockingCollectiveRequest(writer, NULL, time,
									      *numbers)
				: OTF2_EvtWriter_MpiCollectiveBegin(writer, NULL, time);
	case RECORD_POST:
		return OTF2_EvtWriter_MpiIrecvRequest(writer, NULL, time, *numbers);
	case RECORD_SEND_DONE:
		return OTF2_EvtWriter_MpiIsendComplete(writer, NULL, time, *numbers);
	case RECORD_CANCELLED:
		return OTF2_EvtWriter_MpiRequestCancelled(writer, NULL, time, *numbers);
	case RECORD_METRIC:
		return OTF2_EvtWriter_Metric(writer, NULL, time, (OTF2_MetricRef)*numbers, 1,
					     &(OTF2_Type){OTF2_TYPE_DOUBLE},
					     &(OTF2_MetricValue){.unsigned_int = numbers[1]});
	default:
		return communicate(writing, kind, time, numbers);
	}
}

/* The library writes by itself, so the disk has to be watched. */
static int look_around(const struct writing *writing)
{
	const struct task *task = writing->records->archive->task;

	return task_room(task) ? task_advance(task, writing->done, writing->records->count)
			       : -ENOSPC;
}

static int take_next(struct writing *writing)
{
	const int result = sorter_next(&writing->records->sorter, &writing->key, &writing->record);

	if (result <= 0)
		writing->key.ts = 0;
	return result < 0			       ? result
	       : ++writing->done % RECORDS_PER_ADVANCE ? 0
						       : look_around(writing);
}

static void write_location(struct writing *writing, struct location *location, int64_t number)
{
	struct otf2_archive *archive = writing->records->archive;
	OTF2_Archive *handle = archive->handle;

	writing->writer = OTF2_Archive_GetEvtWriter(handle, location->self);
	while (!archive->error && writing->key.ts == number) {
		otf2_check(archive, write_record(writing));
		location->event_count++;
		archive->error = archive->error ?: take_next(writing);
	}
	otf2_close_events(archive, writing->writer);
	/* It has no definitions of its own, but readers look for the file. */
	if (!archive->error)
		otf2_check(archive,
			   OTF2_Archive_CloseDefWriter(
				   handle, OTF2_Archive_GetDefWriter(handle, location->self)));
	archive->error = archive->error ?: look_around(writing);
}

void records_write(struct records *records, const struct terms *terms,
		   const struct communicators *communicators)
{
	struct otf2_archive *archive = records->archive;
	struct locations *locations = communicators->locations;
	struct writing writing = {records, terms, communicators,
				  .attributes = must_have(OTF2_AttributeList_New())};

	archive->error = archive->error ?: sorter_rewind(&records->sorter) ?: take_next(&writing);
	for (size_t i = 0; i < locations->count && !archive->error; i++)
		write_location(&writing, &locations->all[i], (int64_t)i + 1);
	OTF2_AttributeList_Delete(writing.attributes);
}
