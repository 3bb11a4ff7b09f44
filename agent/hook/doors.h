/* The pool of doors. The loader's list lock guards taking and freeing. */
#pragma once

#include "agent/hook/door_code.h"
#include "agent/hook/hook.h"

/* Where a call goes that no target has been chosen for. It gets the door and the return address. */
typedef void *door_opener(struct hook_door *door, const void *caller, const uintptr_t *arguments);
extern AGENT_LOCAL door_opener *doors_opener;

/* NULL if there is none left. The door leads to doors_opener until its target is set. */
struct hook_door *door_take(const struct hook *hook, struct hook_library *library, void *real);
void doors_free(const struct hook_library *library);

/* Walks the doors in use, of one library or, with NULL, of all. Start with a `door` of NULL. */
struct hook_door *next_door(const struct hook_library *library, const struct hook_door *door);

void *door_address(const struct hook_door *door);

/* The door with this address, or NULL. */
struct hook_door *door_at(const void *address);

/* The door for this function under this name, or under any if `name` is NULL; or NULL. */
struct hook_door *door_to(const void *real, const char *name);
