/*
 * The names that NVTX's payload extension gives to events. Its types are declared here, since a
 * program's NVTX may be newer than the toolkit that the agent was built with.
 */
#pragma once

#include <stddef.h>

#include "agent/nvtx/text.h"

struct nvtx_payload {
	uint64_t schema;
	size_t size;
	const void *data;
};

struct nvtx_schema;

/* nvtxPayloadSchemaRegister */
uint64_t nvtx_register_schema(nvtxDomainHandle_t handle, const struct nvtx_schema *schema);

/* The message that one of the payloads holds, or NAME_NONE. */
uint32_t nvtx_payload_message(uint16_t domain, const struct nvtx_payload *payloads, size_t count);

/* That message, or else the name of a payload's schema. */
uint32_t nvtx_payload_name(uint16_t domain, const struct nvtx_payload *payloads, size_t count);

/* The attributes' own message, or else the name that their payloads give. */
uint32_t nvtx_event_name(uint16_t domain, const nvtxEventAttributes_t *attributes);
