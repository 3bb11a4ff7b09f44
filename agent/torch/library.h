/* The process's PyTorch: which parts of it are known, and what the hooks need to ask it. */
#pragma once

#include "agent/torch/abi.h"

extern AGENT_LOCAL const struct hook_table torch_preludes, torch_wrappers;
extern AGENT_LOCAL const struct hook_table gloo_preludes, gloo_wrappers;

struct torch {
	bool has_known_layouts;
	bool has_known_gloo;
	bool reports_annotations; /* through a callback, as after an attach */
	/* Any of these may be NULL. */
	int32_t (*count_elements)(void *tensor, int64_t *count);
	int32_t (*find_type)(void *tensor, int32_t *type);
	const char *const *(*name_of)(const void *group);
	const char *const *(*description_of)(const void *group);
	int (*source_of)(void *receive);
};

/* Valid once torch_thread has returned a thread. */
extern AGENT_LOCAL struct torch torch;

/*
 * As agent_thread. The first call looks at the library, and owns up to what it does not know. That
 * takes Python's lock.
 */
struct agent_thread *torch_thread(enum api api);

/* Of a tensor, and of all in a std::vector of them; 0 if it cannot be told. */
int64_t tensor_bytes(void *tensor);
int64_t tensors_bytes(const struct vector *tensors);
