/* Annotates itself with NVIDIA's own NVTX headers, stepped through its standard input. */
#include <nvtx3/nvToolsExt.h>
#if __has_include(<nvtx3/nvToolsExtCounters.h>)
#include <nvtx3/nvToolsExtCounters.h>
#include <nvtx3/nvToolsExtPayload.h>
#define HAS_EXTENSIONS
#endif
#include <pthread.h>
#include <stddef.h>
#include <wchar.h>

#include "tests/apps/cuda/script.h"

#define EVENT(type, member, value)                                         \
	(&(nvtxEventAttributes_t){.version = NVTX_VERSION,                 \
				  .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE,   \
				  .messageType = NVTX_MESSAGE_TYPE_##type, \
				  .message.member = (value)})
#define TEXT(value) EVENT(ASCII, ascii, value)

static nvtxDomainHandle_t domain_named(const char *name)
{
	return *name ? nvtxDomainCreateA(name) : NULL;
}

/* push TEXT [DOMAIN] */
static long push(const struct line *line)
{
	if (!*line->word[1])
		return nvtxRangePushA(line->word[0]);
	return nvtxDomainRangePushEx(domain_named(line->word[1]), TEXT(line->word[0]));
}

static long pop(const struct line *line)
{
	return *line->word[0] ? nvtxDomainRangePop(domain_named(line->word[0])) : nvtxRangePop();
}

/* start TEXT [COUNT]: returns the last id */
static long start(const struct line *line)
{
	for (long i = 1; i < line->number[1]; i++)
		nvtxRangeStartA(line->word[0]);
	return (long)nvtxRangeStartA(line->word[0]);
}

static void *end_here(void *id)
{
	nvtxRangeEnd((nvtxRangeId_t)id);
	return NULL;
}

static long end_on_thread(const struct line *line)
{
	pthread_t thread;

	pthread_create(&thread, NULL, end_here, (void *)line->number[0]);
	return pthread_join(thread, NULL);
}

static long every_form(const struct line *line)
{
	nvtxDomainHandle_t domain = nvtxDomainCreateW(L"r\u00e9seau");
	nvtxStringHandle_t plain = nvtxDomainRegisterStringA(NULL, "registered");
	nvtxStringHandle_t wide = nvtxDomainRegisterStringW(domain, L"\u6e2c\u5b9a");

	(void)line;
	nvtxMarkA("mark a");
	nvtxMarkW(L"mark \u00e9\u20ac\U0001f680");
	nvtxMarkEx(EVENT(REGISTERED, registered, plain));
	nvtxDomainMarkEx(domain, EVENT(REGISTERED, registered, wide));
	nvtxRangePushW(L"push w");
	nvtxRangePushEx(EVENT(UNICODE, unicode, L"push ex"));
	nvtxRangePop();
	nvtxRangePop();
	nvtxRangeEnd(nvtxRangeStartW(L"start w"));
	nvtxRangeEnd(nvtxRangeStartEx(TEXT("start ex")));
	nvtxDomainRangeEnd(domain, nvtxDomainRangeStartEx(domain, TEXT("start")));
	nvtxNameOsThreadA(1, "has no hook");
	nvtxDomainDestroy(domain);
	return 0;
}

static long odd_text(const struct line *line)
{
	static wchar_t long_text[5001];

	(void)line;
	wmemset(long_text, 0x20ac, 5000);
	nvtxMarkW(long_text);
	nvtxMarkW((const wchar_t[]){'a', 0xd800, 0x110000, -1, 'z', 0});
	nvtxMarkA(NULL);
	nvtxMarkW(NULL);
	nvtxMarkEx(NULL);
	nvtxMarkEx(EVENT(REGISTERED, registered, (nvtxStringHandle_t)long_text));
	nvtxDomainMarkEx((nvtxDomainHandle_t)long_text, TEXT("stray domain"));
	nvtxDomainMarkEx(domain_named("d"), TEXT(NULL));
	return 0;
}

#ifdef HAS_EXTENSIONS
#define MESSAGE NVTX_PAYLOAD_ENTRY_FLAG_EVENT_MESSAGE

/* A char and a double, and then `last`, whose place is left to the rules of alignment. */
static uint64_t schema_of(nvtxDomainHandle_t domain, const char *name,
			  nvtxPayloadSchemaEntry_t last)
{
	const nvtxPayloadSchemaEntry_t entries[] = {{.type = NVTX_PAYLOAD_ENTRY_TYPE_CHAR},
						    {.type = NVTX_PAYLOAD_ENTRY_TYPE_DOUBLE},
						    last};
	const nvtxPayloadSchemaAttr_t schema = {.fieldMask =
							NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_NAME |
							NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_TYPE |
							NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_ENTRIES |
							NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_NUM_ENTRIES,
						.name = name,
						.type = NVTX_PAYLOAD_SCHEMA_TYPE_STATIC,
						.entries = entries,
						.numEntries = 3};

	return nvtxPayloadSchemaRegister(domain, &schema);
}

#define PAYLOAD(domain, name, member, value, ...)                                 \
	{                                                                         \
		schema_of(domain, name, (nvtxPayloadSchemaEntry_t){__VA_ARGS__}), \
			sizeof(struct blob), &(struct blob)                       \
		{                                                                 \
			.member = value                                           \
		}                                                                 \
	}

struct blob {
	char first;
	double second;
	union {
		const void *pointer;
		char text[8];
	};
};

/* Returns the levels that the pushes and pops gave, as digits. */
static long use_payloads(const struct line *line)
{
	nvtxDomainHandle_t domain = nvtxDomainCreateA("d");
	const nvtxPayloadData_t unnamed = {NVTX_PAYLOAD_ENTRY_TYPE_INT, sizeof(int), &(int){3}};
	const nvtxPayloadData_t plain =
		PAYLOAD(domain, "schema", pointer, NULL, .type = NVTX_PAYLOAD_ENTRY_TYPE_ADDRESS);
	const nvtxPayloadData_t pointed =
		PAYLOAD(domain, "a", pointer, "pointed to", .flags = MESSAGE,
			.type = NVTX_PAYLOAD_ENTRY_TYPE_CSTRING);
	const nvtxPayloadData_t in_place =
		PAYLOAD(domain, "b", text, "fixed", .flags = MESSAGE,
			.type = NVTX_PAYLOAD_ENTRY_TYPE_CSTRING, .arrayOrUnionDetail = 3);
	const nvtxPayloadData_t registered = PAYLOAD(
		domain, "c", pointer, nvtxDomainRegisterStringA(domain, "registered"),
		.flags = MESSAGE, .type = NVTX_PAYLOAD_ENTRY_TYPE_NVTX_REGISTERED_STRING_HANDLE,
		.offset = offsetof(struct blob, pointer));
	const nvtxPayloadData_t several[] = {unnamed, plain, pointed};
	nvtxEventAttributes_t attributes = {.version = NVTX_VERSION,
					    .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE};
	long levels = 1;

	(void)line;
	for (size_t count = 1; count <= 3; count++)
		nvtxMarkPayload(domain, several, count);
	nvtxMarkPayload(domain, &in_place, 1);
	nvtxMarkPayload(domain, &registered, 1);
	nvtxMarkPayload(domain, &(nvtxPayloadData_t){pointed.schemaId, 20, pointed.payload}, 1);
	nvtxMarkPayload(domain, NULL, 1);
	attributes.payloadType = NVTX_PAYLOAD_TYPE_EXT;
	attributes.payload.ullValue = (uintptr_t)several;
	attributes.reserved0 = 3;
	nvtxDomainMarkEx(domain, &attributes);

	levels = 10 * levels + nvtxDomainRangePushEx(domain, TEXT("outer"));
	levels = 10 * levels + nvtxRangePushPayload(domain, &pointed, 1);
	levels = 10 * levels + nvtxDomainRangePushEx(domain, TEXT("replaced"));
	levels = 10 * levels + nvtxRangePopPayload(domain, &in_place, 1);
	levels = 10 * levels + nvtxDomainRangePop(domain);
	levels = 10 * levels + nvtxRangePopPayload(domain, &plain, 1);
	nvtxDomainRangeEnd(domain, nvtxRangeStartPayload(domain, &plain, 1));
	nvtxRangeEndPayload(domain, nvtxRangeStartPayload(domain, &plain, 1), &registered, 1);
	nvtxCounterSampleInt64(domain, 0, 1);
	return levels;
}
#else
static long use_payloads(const struct line *line)
{
	(void)line;
	return -1;
}
#endif

int main(void)
{
	static const struct command commands[] = {
		{"push", push},
		{"pop", pop},
		{"start", start},
		{"end", end_on_thread},
		{"forms", every_form},
		{"odd", odd_text},
		{"payloads", use_payloads},
		{NULL, NULL},
	};

	return run_script(commands);
}
