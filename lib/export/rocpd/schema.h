/* The tables and views of rocpd, ROCm's SQLite format, in version 3. */
#pragma once

#include "lib/base/buffer.h"

/* Readers merge several databases, so each marks its rows and its tables' names as its own. */
struct rocpd_identity {
	char guid[37];
	char suffix[38];
};

struct rocpd_identity rocpd_new_identity(void);

/* Appends the SQL that makes the tables, the views and the metadata. */
void rocpd_schema(struct buffer *out, const struct rocpd_identity *identity);
