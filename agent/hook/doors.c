#include "agent/hook/doors.h"

#include <dlfcn.h>
#include <stddef.h>
#include <string.h>

#define FILTER_BITS 32768

_Static_assert(sizeof(struct hook_door) == DOOR_BYTES && offsetof(struct hook_door, target) == 0 &&
		       offsetof(struct hook_door, entered_offset) == 8,
	       "the assembly knows this layout");

_Thread_local const struct hook_door *hook_entered[API_COUNT];
__attribute__((used)) door_opener *doors_opener;
__attribute__((used)) struct hook_door doors[DOOR_COUNT];

static size_t first_free;
static _Atomic size_t ever_used; /* no door beyond is in use */
/* A bit for each real function, by its address: it rules out nearly all other addresses at once. */
static uint64_t filter[FILTER_BITS / 64];

static size_t filter_bit(const void *real)
{
	return (uintptr_t)real / 16 % FILTER_BITS;
}

struct hook_door *door_take(const struct hook *hook, struct hook_library *library, void *real)
{
	while (first_free < DOOR_COUNT && doors[first_free].library)
		first_free++;
	if (first_free == DOOR_COUNT)
		return NULL;

	struct hook_door *door = &doors[first_free++];

	*door = (struct hook_door){
		.target = open_door,
		.entered_offset = (char *)&hook_entered[hook->table->api] - thread_pointer(),
		.real = real,
		.hook = hook,
		.library = library,
	};
	filter[filter_bit(real) / 64] |= UINT64_C(1) << filter_bit(real) % 64;
	if (first_free > ever_used)
		ever_used = first_free;
	return door;
}

void doors_free(const struct hook_library *library)
{
	for (struct hook_door *door = NULL; (door = next_door(library, door));)
		door->library = NULL;
	first_free = 0;
}

struct hook_door *next_door(const struct hook_library *library, const struct hook_door *door)
{
	for (size_t i = door ? (size_t)(door - doors) + 1 : 0, end = ever_used; i < end; i++)
		if (library ? doors[i].library == library : doors[i].library != NULL)
			return &doors[i];
	return NULL;
}

void *door_address(const struct hook_door *door)
{
	return door_code + (door - doors) * DOOR_CODE_BYTES;
}

struct hook_door *door_at(const void *address)
{
	const uintptr_t offset = (uintptr_t)address - (uintptr_t)door_code;

	return offset / DOOR_CODE_BYTES < ever_used && offset % DOOR_CODE_BYTES == 0
		       ? &doors[offset / DOOR_CODE_BYTES]
		       : NULL;
}

struct hook_door *door_to(const void *real, const char *name)
{
	if (!(filter[filter_bit(real) / 64] >> filter_bit(real) % 64 & 1))
		return NULL;
	for (struct hook_door *door = doors, *end = doors + ever_used; door < end; door++)
		if (door->real == real && door->library &&
		    (!name || strcmp(door->hook->name, name) == 0))
			return door;
	return NULL;
}

void *hook_real(void *address)
{
	const struct hook_door *door = door_at(address);

	return door ? door->real : address;
}

void *hook_dlsym(void *handle, const char *name)
{
	return hook_real(dlsym(handle, name));
}

void *hook_door_of(void *real)
{
	const struct hook_door *door = door_to(real, NULL);

	return door ? door_address(door) : real;
}
