#include "lib/export/html/assets.h"

#define FILE_BYTES(name) ".incbin \"lib/export/html/web/" name "\"\n"
#define EMBED(symbol, files)                                                              \
	__asm__(".pushsection .rodata\n.globl " #symbol "\n.hidden " #symbol "\n" #symbol \
		":\n" files ".byte 0\n.popsection")

EMBED(report_style, FILE_BYTES("report.css"));

/* They are one module, in which each file may use those before it. */
/* clang-format off */
EMBED(report_script,
      FILE_BYTES("common.js")
      FILE_BYTES("tables.js")
      FILE_BYTES("strips.js")
      FILE_BYTES("timeline.js")
      FILE_BYTES("maps.js")
      FILE_BYTES("charts.js")
      FILE_BYTES("flame.js")
      FILE_BYTES("waits.js")
      FILE_BYTES("main.js"));
/* clang-format on */
