/* NVTX's injection: each library that uses NVTX has tables of its own, and asks us to fill them. */
#include "agent/core/base/names.h"
#include "agent/core/runtime.h"
#include "agent/markers/ranges.h"
#include "agent/nvtx/payload.h"
#include "lib/abi/count_of.h"

/* What an extension of NVTX passes to its tool. */
struct extension {
	uint16_t version, size, module, compatibility;
	size_t segment_count;
	const struct {
		size_t id, slot_count;
		intptr_t *slots;
	} * segments;
};

AGENT_EXPORT int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get_table);
AGENT_EXPORT int InitializeInjectionNvtxExtension(const struct extension *extension);

static nvtxRangeId_t put_start(struct agent_thread *thread, uint32_t name)
{
	static _Atomic nvtxRangeId_t last_id;
	const nvtxRangeId_t id = ++last_id;

	if (thread)
		agent_range_start(thread, API_NVTX, id, name);
	return id;
}

static void end(nvtxRangeId_t id)
{
	agent_range_end(API_NVTX, id);
}

static int put_push(uint16_t domain, bool recorded, uint32_t name)
{
	struct agent_thread *thread = agent_thread();

	if (!thread)
		return NVTX_NO_PUSH_POP_TRACKING;
	const int level = agent_range_depth(thread, API_NVTX, domain);

	agent_range_push(thread, API_NVTX, domain, recorded, name);
	return level;
}

static int put_pop(uint16_t domain, uint32_t name)
{
	struct agent_thread *thread = agent_thread();

	if (!thread) {
		agent_drop_label(name);
		return NVTX_NO_PUSH_POP_TRACKING;
	}

	const int level = agent_range_depth(thread, API_NVTX, domain) - 1;

	agent_range_pop_as(thread, API_NVTX, domain, name);
	return level;
}

static int domain_pop(nvtxDomainHandle_t handle)
{
	return put_pop(nvtx_domain_of(handle), NAME_NONE);
}

static int pop(void)
{
	return put_pop(0, NAME_NONE);
}

/* A mark, a push and a start for one way of naming them. The name is made only if it is needed. */
#define DEFINE_HOOKS(suffix, domain, naming, ...)                                                  \
	static void mark_##suffix(__VA_ARGS__)                                                     \
	{                                                                                          \
		struct agent_thread *thread = agent_annotator(API_NVTX);                           \
		if (thread)                                                                        \
			agent_mark(thread, API_NVTX, naming(domain, message));                     \
	}                                                                                          \
	static int push_##suffix(__VA_ARGS__)                                                      \
	{                                                                                          \
		const bool recorded = agent_annotator(API_NVTX);                                   \
		return put_push(domain, recorded,                                                  \
				recorded ? agent_sited_label(naming(domain, message))              \
					 : NAME_NONE);                                             \
	}                                                                                          \
	static nvtxRangeId_t start_##suffix(__VA_ARGS__)                                           \
	{                                                                                          \
		struct agent_thread *thread = agent_annotator(API_NVTX);                           \
		return put_start(thread,                                                           \
				 thread ? agent_sited_label(naming(domain, message)) : NAME_NONE); \
	}

DEFINE_HOOKS(ascii, 0, nvtx_name, const char *message)
DEFINE_HOOKS(wide, 0, nvtx_wide_name, const wchar_t *message)
DEFINE_HOOKS(event, 0, nvtx_event_name, const nvtxEventAttributes_t *message)
DEFINE_HOOKS(in_domain, nvtx_domain_of(handle), nvtx_event_name, nvtxDomainHandle_t handle,
	     const nvtxEventAttributes_t *message)

#define PAYLOAD_NAME(domain, message) nvtx_payload_name(domain, message, count)
DEFINE_HOOKS(payload, nvtx_domain_of(handle), PAYLOAD_NAME, nvtxDomainHandle_t handle,
	     const struct nvtx_payload *message, size_t count)

static int pop_payload(nvtxDomainHandle_t handle, const struct nvtx_payload *payloads, size_t count)
{
	const uint16_t domain = nvtx_domain_of(handle);

	return put_pop(domain, nvtx_payload_message(domain, payloads, count));
}

static void end_payload(nvtxDomainHandle_t handle, nvtxRangeId_t id,
			const struct nvtx_payload *payloads, size_t count)
{
	agent_range_end_as(API_NVTX, id,
			   nvtx_payload_message(nvtx_domain_of(handle), payloads, count));
}

/* It stands in for void functions of any parameters. */
static void note_ignored(void)
{
	if (agent_annotator(API_NVTX))
		agent_log("nvtx: counters, and events that are submitted afterwards, are unseen");
}

static void end_in_domain(nvtxDomainHandle_t handle, nvtxRangeId_t id)
{
	(void)handle;
	end(id);
}

static nvtxStringHandle_t register_ascii(nvtxDomainHandle_t handle, const char *text)
{
	return (nvtxStringHandle_t)(uintptr_t)agent_make_lasting(
		nvtx_name(nvtx_domain_of(handle), text));
}

static nvtxStringHandle_t register_wide(nvtxDomainHandle_t handle, const wchar_t *text)
{
	return (nvtxStringHandle_t)(uintptr_t)agent_make_lasting(
		nvtx_wide_name(nvtx_domain_of(handle), text));
}

static nvtxDomainHandle_t create_ascii(const char *text)
{
	return (nvtxDomainHandle_t)(uintptr_t)nvtx_domain_named(nvtx_name(0, text));
}

static nvtxDomainHandle_t create_wide(const wchar_t *text)
{
	return (nvtxDomainHandle_t)(uintptr_t)nvtx_domain_named(nvtx_wide_name(0, text));
}

/* The inner conversion checks the hook against NVTX's own type for it. */
#define HOOK(module, function, hook)                                                        \
	{                                                                                   \
		NVTX_CB_MODULE_##module, NVTX_CBID_##module##_##function,                   \
			(NvtxFunctionPointer)(1 ? (hook) : (nvtx##function##_impl_fntype)0) \
	}

static const struct {
	NvtxCallbackModule module;
	unsigned id;
	NvtxFunctionPointer function;
} hooks[] = {
	HOOK(CORE, MarkA, mark_ascii),
	HOOK(CORE, MarkW, mark_wide),
	HOOK(CORE, MarkEx, mark_event),
	HOOK(CORE, RangePushA, push_ascii),
	HOOK(CORE, RangePushW, push_wide),
	HOOK(CORE, RangePushEx, push_event),
	HOOK(CORE, RangePop, pop),
	HOOK(CORE, RangeStartA, start_ascii),
	HOOK(CORE, RangeStartW, start_wide),
	HOOK(CORE, RangeStartEx, start_event),
	HOOK(CORE, RangeEnd, end),
	HOOK(CORE2, DomainMarkEx, mark_in_domain),
	HOOK(CORE2, DomainRangePushEx, push_in_domain),
	HOOK(CORE2, DomainRangePop, domain_pop),
	HOOK(CORE2, DomainRangeStartEx, start_in_domain),
	HOOK(CORE2, DomainRangeEnd, end_in_domain),
	HOOK(CORE2, DomainRegisterStringA, register_ascii),
	HOOK(CORE2, DomainRegisterStringW, register_wide),
	HOOK(CORE2, DomainCreateA, create_ascii),
	HOOK(CORE2, DomainCreateW, create_wide),
};

int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get_table)
{
	const NvtxExportTableCallbacks *tables = get_table(NVTX_ETID_CALLBACKS);

	if (!agent_enabled() || !tables || tables->struct_size < sizeof(*tables))
		return 0;
	agent_saw_api(API_NVTX);
	for (size_t i = 0; i < COUNT_OF(hooks); i++) {
		NvtxFunctionTable table = NULL;
		unsigned last = 0;

		if (tables->GetModuleFunctionTable(hooks[i].module, &table, &last) && table &&
		    hooks[i].id <= last && table[hooks[i].id])
			*table[hooks[i].id] = hooks[i].function;
	}
	return 1;
}

int InitializeInjectionNvtxExtension(const struct extension *extension)
{
	enum {
		PAYLOADS = 2,
		COUNTERS = 4,
		SLOTS = 18
	};
	/* By module and slot, as NVTX3EXT_CBID_* number them. */
	static const NvtxFunctionPointer functions[COUNTERS + 1][SLOTS] = {
		[PAYLOADS] = {[0] = (NvtxFunctionPointer)nvtx_register_schema,
			      [2] = (NvtxFunctionPointer)mark_payload,
			      [3] = (NvtxFunctionPointer)push_payload,
			      [4] = (NvtxFunctionPointer)pop_payload,
			      [5] = (NvtxFunctionPointer)start_payload,
			      [6] = (NvtxFunctionPointer)end_payload,
			      [16] = note_ignored,
			      note_ignored},
		[COUNTERS] = {[1] = note_ignored,
			      note_ignored,
			      note_ignored,
			      note_ignored,
			      note_ignored},
	};

	if (!agent_enabled() || extension->module > COUNTERS || !extension->segment_count)
		return 0;
	for (size_t slot = 0; slot < SLOTS && slot < extension->segments->slot_count; slot++)
		if (functions[extension->module][slot])
			extension->segments->slots[slot] =
				(intptr_t)functions[extension->module][slot];
	return 1;
}
