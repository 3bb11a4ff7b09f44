#include "lib/abi/event.h"

#define NAME_ROW(id, name, ...) name,
const char *const api_names[] = {APIS(NAME_ROW)};

const char *const event_flag_names[] = {"nested", "unfinished"};
const char *const copy_kind_names[] = {"h2d", "d2h", "d2d", "fill", "h2h"};
const char *const timing_names[] = {"", "device", "host"};
const char *const process_action_names[] = {"join", "leave", "died"};
const char *const process_role_names[] = {"", "rank", "helper"};
const char *const request_action_names[] = {"start", "complete", "cancel", "free", "fail", "leak"};
const char *const sample_state_names[] = {"running", "blocked", "missed"};
const char *const reduction_names[] = {"",    "sum",  "prod",	"max",	  "min",
				       "avg", "land", "lor",	"lxor",	  "band",
				       "bor", "bxor", "maxloc", "minloc", "user"};
