/* NVTX's domains and three kinds of string, as labels. In a domain a name is DOMAIN:MESSAGE. */
#pragma once

#include <nvtx3/nvToolsExt.h>
#include <stdint.h>

#define NVTX_DOMAINS 4096U /* 0 is the default domain */

/* The number of the domain with this name, which is made if need be. */
uint16_t nvtx_domain_named(uint32_t label);

/* A domain's handle is its number, and a registered string's is its name's id. */
static inline uint16_t nvtx_domain_of(nvtxDomainHandle_t handle)
{
	return (uintptr_t)handle < NVTX_DOMAINS ? (uint16_t)(uintptr_t)handle : 0;
}

uint32_t nvtx_name(uint16_t domain, const char *text);
uint32_t nvtx_wide_name(uint16_t domain, const wchar_t *text);
uint32_t nvtx_registered_name(uint16_t domain, const void *handle);

/* For text that may fill its `room` with no NUL. */
uint32_t nvtx_bounded_name(uint16_t domain, const char *text, size_t room);
