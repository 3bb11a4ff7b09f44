/*
 * The part of CUPTI that needs a device. The rest (stepping through a buffer, the names of
 * callbacks and results, the version) is the real library's, which this one links to.
 * Records are the newest structs of the real headers.
 */
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

#include "lib/abi/clock.h"
#include "tests/doubles/cupti/double.h"

#define CALLBACK_IDS 2048
#define DOMAIN_STATE 6
#define DEVICE_ID 3

struct buffer {
	TAILQ_ENTRY(buffer) link;
	uint8_t *bytes;
	size_t size, used, limit, count, incomplete;
};

struct token {
	struct buffer *buffer;	/* NULL once a forced flush has taken it */
	CUpti_Activity *record; /* as in the real one, it has no kind until its work ends */
	CUpti_ActivityKind kind;
	uint64_t *times;
	LIST_ENTRY(token) link;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static TAILQ_HEAD(buffers, buffer) buffers = TAILQ_HEAD_INITIALIZER(buffers);
static LIST_HEAD(, token) tokens;
static _Atomic CUpti_CallbackFunc client;
static _Atomic bool reported[DOMAIN_STATE + 1][CALLBACK_IDS];
static _Atomic uint64_t kinds;
static _Atomic bool failed, stolen;
static CUpti_BuffersCallbackRequestFunc request;
static CUpti_BuffersCallbackCompleteFunc complete;
static CUpti_TimestampCallbackFunc client_clock;
static int64_t wall_offset; /* from the device's clock */
static int64_t clock_set_at, clock_then;
static long to_drop, drops, buffers_held, most_buffers;

static void report(CUpti_CallbackDomain domain, CUpti_CallbackId id, CUpti_CallbackData *data)
{
	const CUpti_CallbackFunc callback = client;

	if (callback && reported[domain][id])
		callback(NULL, domain, id, data);
}

static struct buffer *buffer_with_room(void)
{
	struct buffer *buffer = TAILQ_LAST(&buffers, buffers);

	if (buffer && buffer->used + sizeof(KERNEL_RECORD) <= buffer->size &&
	    (!buffer->limit || buffer->count < buffer->limit))
		return buffer;
	buffer = calloc(1, sizeof(*buffer));
	request(&buffer->bytes, &buffer->size, &buffer->limit);
	if (!buffer->bytes || (uintptr_t)buffer->bytes % 8)
		abort();
	memset(buffer->bytes, 0, buffer->size);
	TAILQ_INSERT_TAIL(&buffers, buffer, link);
	if (++buffers_held > most_buffers)
		most_buffers = buffers_held;
	return buffer;
}

#define PUT(type, ...)                                               \
	do {                                                         \
		*(type *)place = (type){.kind = work->kind,          \
					.deviceId = DEVICE_ID,       \
					.streamId = work->stream,    \
					.correlationId = work->corr, \
					.graphId = work->graph,      \
					__VA_ARGS__};                \
		buffer->used += sizeof(type);                        \
		return (uint64_t *)(place + offsetof(type, start));  \
	} while (0)

/* Returns where the record's start and end go. */
static uint64_t *put_record(struct buffer *buffer, const struct double_work *work)
{
	uint8_t *place = buffer->bytes + buffer->used;

	if (work->kind == CUPTI_ACTIVITY_KIND_MEMCPY)
		PUT(COPY_RECORD, .bytes = work->bytes, .copyKind = work->copy_kind);
	if (work->kind == CUPTI_ACTIVITY_KIND_MEMCPY2)
		PUT(PEER_RECORD, .bytes = work->bytes, .copyKind = work->copy_kind);
	if (work->kind == CUPTI_ACTIVITY_KIND_MEMSET)
		PUT(FILL_RECORD, .bytes = work->bytes, .value = work->value);
	PUT(KERNEL_RECORD, .name = work->name, .gridX = work->grid.x, .gridY = work->grid.y,
	    .gridZ = work->grid.z, .blockX = work->block.x, .blockY = work->block.y,
	    .blockZ = work->block.z);
}

static void *submitted(const struct double_work *work)
{
	struct token *token = NULL;

	if (!(kinds >> work->kind & 1) || stolen)
		return NULL;
	pthread_mutex_lock(&lock);
	if (to_drop) {
		to_drop--;
		drops++;
	} else {
		token = malloc(sizeof(*token));
		token->buffer = buffer_with_room();
		token->buffer->count++;
		token->buffer->incomplete++;
		token->record = (void *)(token->buffer->bytes + token->buffer->used);
		token->times = put_record(token->buffer, work);
		token->kind = work->kind;
		token->record->kind = CUPTI_ACTIVITY_KIND_INVALID;
		LIST_INSERT_HEAD(&tokens, token, link);
	}
	pthread_mutex_unlock(&lock);
	return token;
}

/* Hands over the buffers that are complete, or if `forced` all; newest first, as it may. */
static void deliver(bool forced, bool only_full)
{
	struct buffer *previous;

	pthread_mutex_lock(&lock);
	for (struct token *token = LIST_FIRST(&tokens); forced && token;
	     token = LIST_NEXT(token, link)) {
		if (token->buffer)
			token->record->kind = token->kind;
		token->buffer = NULL;
	}
	for (struct buffer *buffer = TAILQ_LAST(&buffers, buffers); buffer; buffer = previous) {
		previous = TAILQ_PREV(buffer, buffers, link);
		if ((buffer->incomplete && !forced) || (only_full && !TAILQ_NEXT(buffer, link)))
			continue;
		TAILQ_REMOVE(&buffers, buffer, link);
		buffers_held--;
		complete(NULL, 0, buffer->bytes, buffer->size, buffer->used);
		free(buffer);
	}
	pthread_mutex_unlock(&lock);
}

/* As the real one does, it interpolates between readings of both clocks. */
static uint64_t on_clients_clock(uint64_t time)
{
	if (!time || !client_clock)
		return time ? time + wall_offset : 0;
	const double rate = (double)((int64_t)client_clock() - clock_then) /
			    (double)(monotonic_ns() - clock_set_at);

	return clock_then + (int64_t)((double)((int64_t)time - clock_set_at) * rate);
}

static void completed(void *handle, uint64_t start, uint64_t end)
{
	struct token *token = handle;
	bool was_last = false;

	pthread_mutex_lock(&lock);
	if (token->buffer) {
		token->times[0] = on_clients_clock(start);
		token->times[1] = on_clients_clock(end);
		token->record->kind = token->kind;
		was_last = !--token->buffer->incomplete;
	}
	LIST_REMOVE(token, link);
	pthread_mutex_unlock(&lock);
	free(token);
	if (was_last && !failed)
		deliver(false, true);
}

/* After a fatal error any call would start the real one up again. */
static CUptiResult still_running(void)
{
	if (failed)
		abort();
	return CUPTI_SUCCESS;
}

static void start_up(void)
{
	static const struct double_tool tool = {report, submitted, completed};

	if (!wall_offset)
		wall_offset = clock_ns(CLOCK_REALTIME) - monotonic_ns();
	double_install(&tool);
}

CUptiResult cuptiGetTimestamp(uint64_t *timestamp)
{
	*timestamp = monotonic_ns() + wall_offset;
	return CUPTI_SUCCESS;
}

static CUptiResult subscribe(CUpti_SubscriberHandle *subscriber, CUpti_CallbackFunc callback,
			     void *userdata)
{
	const char *refusal = getenv("CUPTI_DOUBLE_REFUSAL");

	(void)userdata;
	if (refusal)
		return (CUptiResult)strtol(refusal, NULL, 10);
	if (client)
		return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
	client = callback;
	*subscriber = (CUpti_SubscriberHandle)&client;
	start_up();
	return still_running();
}

static CUptiResult unsubscribe(void)
{
	client = NULL;
	for (int domain = 0; domain <= DOMAIN_STATE; domain++)
		for (int id = 0; id < CALLBACK_IDS; id++)
			reported[domain][id] = false;
	return still_running();
}

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle *subscriber, CUpti_CallbackFunc callback,
			   void *userdata)
{
	return subscribe(subscriber, callback, userdata);
}

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle subscriber)
{
	(void)subscriber;
	return unsubscribe();
}

CUptiResult cuptiSubscribe_v2(CUpti_SubscriberHandle *subscriber, CUpti_CallbackFunc callback,
			      void *userdata, CUpti_SubscriberParams *pParams)
{
	(void)pParams;
	return subscribe(subscriber, callback, userdata);
}

CUptiResult cuptiFinalize(void)
{
	kinds = 0;
	deliver(true, false);
	request = NULL;
	complete = NULL;
	return unsubscribe();
}

CUptiResult cuptiEnableCallback(uint32_t enable, CUpti_SubscriberHandle subscriber,
				CUpti_CallbackDomain domain, CUpti_CallbackId cbid)
{
	if (!client || !subscriber || domain > DOMAIN_STATE || !cbid || cbid >= CALLBACK_IDS)
		return CUPTI_ERROR_INVALID_PARAMETER;
	reported[domain][cbid] = enable;
	return still_running();
}

CUptiResult cuptiEnableDomain(uint32_t enable, CUpti_SubscriberHandle subscriber,
			      CUpti_CallbackDomain domain)
{
	for (int id = 1; subscriber && id < CALLBACK_IDS; id++)
		reported[domain][id] = enable;
	return still_running();
}

CUptiResult cuptiActivityRegisterTimestampCallback(CUpti_TimestampCallbackFunc funcTimestamp)
{
	clock_then = (int64_t)funcTimestamp();
	clock_set_at = monotonic_ns();
	client_clock = funcTimestamp;
	return still_running();
}

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc funcBufferRequested,
					   CUpti_BuffersCallbackCompleteFunc funcBufferCompleted)
{
	pthread_mutex_lock(&lock);
	request = funcBufferRequested;
	complete = funcBufferCompleted;
	pthread_mutex_unlock(&lock);
	return still_running();
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind)
{
	start_up();
	kinds |= UINT64_C(1) << kind;
	return still_running();
}

CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind)
{
	kinds &= ~(UINT64_C(1) << kind);
	return still_running();
}

CUptiResult cuptiActivityFlushAll(uint32_t flag)
{
	double_await_driver_lock();
	deliver(flag & CUPTI_ACTIVITY_FLAG_FLUSH_FORCED, false);
	return still_running();
}

CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext context, uint32_t streamId, size_t *dropped)
{
	(void)context, (void)streamId;
	pthread_mutex_lock(&lock);
	*dropped = drops;
	drops = 0;
	pthread_mutex_unlock(&lock);
	return CUPTI_SUCCESS;
}

long double_enabled_kinds(long unused)
{
	(void)unused;
	return __builtin_popcountll(kinds);
}

long double_launches_reported(long unused)
{
	(void)unused;
	return reported[CUPTI_CB_DOMAIN_RUNTIME_API]
		       [CUPTI_RUNTIME_TRACE_CBID_cudaLaunchKernel_v7000];
}

long double_has_subscriber(long unused)
{
	(void)unused;
	return client != NULL;
}

long double_most_buffers(long unused)
{
	(void)unused;
	return most_buffers;
}

long double_drop(long records)
{
	pthread_mutex_lock(&lock);
	to_drop = records;
	pthread_mutex_unlock(&lock);
	return records;
}

/* As when a client that is linked statically registers buffer callbacks of its own. */
long double_steal(long unused)
{
	stolen = true;
	return unused;
}

long double_fail(long unused)
{
	const uint64_t notification[2] = {CUPTI_ERROR_UNKNOWN};

	kinds = 0;
	report(DOMAIN_STATE, 1, (CUpti_CallbackData *)notification);
	client = NULL;
	failed = true;
	return unused;
}
