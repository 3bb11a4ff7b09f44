#include "lib/alerts/alert.h"

#include "lib/abi/hash.h"
#include "lib/base/buffer.h"

const char *const alert_kind_names[ALERT_KIND_COUNT] = {
	"hang",	  "resumed", "died",	 "mismatch",  "unreceived", "leak",
	"unsafe", "error",   "slowdown", "recovered", "device",	    "blind",
};

uint64_t alert_key(const char *format, ...)
{
	SCOPED_BUFFER text = {0};
	va_list arguments;

	va_start(arguments, format);
	buffer_vprintf(&text, format, arguments);
	va_end(arguments);
	return hash_bytes(text.data, text.size, 0) | 1;
}
