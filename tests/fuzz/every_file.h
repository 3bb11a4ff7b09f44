#pragma once

#include "fs/daemon/files/files.h"
#include "tests/fuzz/fuzz.h"

static inline void check_every_file(struct session *session)
{
	struct buffer text = store_as_json(session->store, MIB);

	for (size_t i = 0; i < session_file_count; i++)
		if (session_files[i].kind == FILE_TEXT || session_files[i].kind == FILE_CONTROL)
			file_render(&session_files[i], session, ALL_RANKS, NULL, &text);
	check_text(&text);
}
