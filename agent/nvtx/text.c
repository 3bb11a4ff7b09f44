#include "agent/nvtx/text.h"

#include <errno.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

#include "agent/markers/labels.h"

#define UTF8_MAX 4
#define REPLACEMENT_CHARACTER 0xfffdU

/* Room for a name: on the stack, unless it is long. */
struct scratch {
	char *text;
	char small[512];
};

static _Atomic uint32_t domain_names[NVTX_DOMAINS];

uint16_t nvtx_domain_named(uint32_t label)
{
	const uint32_t name = agent_make_lasting(label);

	if (name == NAME_NONE)
		return 0;
	for (uint16_t domain = 1; domain < NVTX_DOMAINS; domain++) {
		uint32_t held = NAME_NONE;

		if (atomic_compare_exchange_strong(&domain_names[domain], &held, name) ||
		    held == name)
			return domain;
	}
	agent_log("nvtx: more than %u domains; the rest count as the default one",
		  NVTX_DOMAINS - 1);
	return 0;
}

/* Writes the domain's prefix, and returns where `size` more bytes may follow, or NULL. */
static char *begin_name(struct scratch *scratch, uint16_t domain, size_t size)
{
	const char *prefix = domain ? agent_name_text(atomic_load(&domain_names[domain])) : "";
	const size_t total = strlen(prefix) + size + sizeof(":");
	const int saved = errno;

	scratch->text = total <= sizeof(scratch->small) ? scratch->small : malloc(total);
	errno = saved;
	if (!scratch->text)
		return NULL;
	return stpcpy(stpcpy(scratch->text, prefix), domain ? ":" : "");
}

static uint32_t end_name(struct scratch *scratch, char *end)
{
	*end = '\0';
	agent_wrote(scratch->text, (size_t)(end + 1 - scratch->text));
	const uint32_t name = agent_label_anew(scratch->text);

	if (scratch->text != scratch->small)
		free(scratch->text);
	return name;
}

uint32_t nvtx_bounded_name(uint16_t domain, const char *text, size_t room)
{
	struct scratch scratch;
	const size_t length =
		text ? strnlen(text, room < LIMIT_NAME_BYTES ? room : LIMIT_NAME_BYTES) : 0;
	char *end = begin_name(&scratch, domain, length);

	return end ? end_name(&scratch, length ? mempcpy(end, text, length) : end) : NAME_OVERFLOW;
}

uint32_t nvtx_name(uint16_t domain, const char *text)
{
	return domain ? nvtx_bounded_name(domain, text, SIZE_MAX) : agent_label(text);
}

/* wcstombs would depend on the program's locale. */
static char *put_utf8(char *out, uint32_t code)
{
	static const uint8_t leads[UTF8_MAX] = {0, 0xc0, 0xe0, 0xf0};

	if (code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff))
		code = REPLACEMENT_CHARACTER;
	int trailing = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);

	*out++ = (char)(leads[trailing] | code >> 6 * trailing);
	while (trailing--)
		*out++ = (char)(0x80 | (code >> 6 * trailing & 0x3f));
	return out;
}

uint32_t nvtx_wide_name(uint16_t domain, const wchar_t *text)
{
	if (!text)
		return nvtx_name(domain, NULL);
	struct scratch scratch;
	const size_t length = wcsnlen(text, LIMIT_NAME_BYTES);
	char *end = begin_name(&scratch, domain, length * UTF8_MAX);

	if (!end)
		return NAME_OVERFLOW;
	for (size_t i = 0; i < length; i++)
		end = put_utf8(end, (uint32_t)text[i]);
	return end_name(&scratch, end);
}

uint32_t nvtx_registered_name(uint16_t domain, const void *handle)
{
	const uintptr_t id = (uintptr_t)handle;

	return id < NAME_FIRST + LIMIT_NAMES ? (uint32_t)id : nvtx_name(domain, NULL);
}
