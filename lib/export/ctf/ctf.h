/* What others need to know of the CTF export. */
#pragma once

#include <stdbool.h>

/* Whether a folder holds nothing but an export of ours, or nothing at all. */
bool ctf_is_export(const char *folder);
