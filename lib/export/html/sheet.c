#include "lib/export/html/sheet.h"

#include "lib/text/escape.h"

const char *sheet_file(const struct sheet *sheet, const char *name)
{
	const struct buffer *file =
		map_find(&sheet->exporting->briefing->files, name, strlen(name));

	return file ? file->data : "";
}

void sheet_table(const struct sheet *sheet, const char *name,
		 void (*render)(const struct view *view, struct buffer *out), struct buffer *out)
{
	if (sheet->counted)
		render(&(struct view){sheet->exporting->task->session, sheet->counted, ALL_RANKS,
				      .now_ns = sheet->counted->last_ns},
		       out);
	else
		buffer_puts(out, sheet_file(sheet, name));
	buffer_text(out);
}

void begin_section(struct sheet *sheet, const char *id, const char *title, const char *lead)
{
	buffer_printf(&sheet->menu, "<a href=\"#%s\">%s</a>", id, title);
	buffer_printf(&sheet->body, "<section id=\"%s\"><h2>%s</h2>", id, title);
	if (*lead)
		buffer_printf(&sheet->body, "<p class=\"lead\">%s</p>\n", lead);
}

void put_html_escaped(struct buffer *out, const char *text, size_t size)
{
	static const char *const entities[] = {
		['"'] = "&quot;", ['&'] = "&amp;", ['<'] = "&lt;", ['>'] = "&gt;"};

	for (const uint8_t *at = (const uint8_t *)text; size; at++, size--)
		if (*at < COUNT_OF(entities) && entities[*at])
			buffer_puts(out, entities[*at]);
		else
			buffer_putc(out, (char)*at);
}

size_t size_of_characters(const char *text, size_t size, size_t most)
{
	size_t at = 0;

	for (; at < size; at++)
		if ((text[at] & 0xc0) != 0x80 && !most--)
			break;
	return at;
}

static void put_cut(struct buffer *out, const char *name,
		    void (*put)(struct buffer *out, const char *text, size_t size))
{
	SCOPED_BUFFER plain = {0};

	escape_plain(&plain, name);

	const size_t whole = plain.size;

	plain.size = size_of_characters(plain.data, whole, NAME_CHARACTERS);
	buffer_puts(&plain, plain.size < whole ? "..." : "");
	put(out, buffer_text(&plain), plain.size);
}

void put_html_name(struct buffer *out, const char *name)
{
	put_cut(out, name, put_html_escaped);
}

void put_json_escaped(struct buffer *out, const char *text, size_t size)
{
	buffer_putc(out, '"');
	for (; size; text++, size--)
		if (*text == '"' || *text == '\\')
			buffer_printf(out, "\\%c", *text);
		else if (*text == '<' || (uint8_t)*text < ' ')
			buffer_printf(out, "\\u%04x", *text);
		else
			buffer_putc(out, *text);
	buffer_putc(out, '"');
}

void put_json_name(struct buffer *out, const char *name)
{
	put_cut(out, name, put_json_escaped);
}

void put_json_comma(struct buffer *out)
{
	if (out->size && !strchr("[{", out->data[out->size - 1]))
		buffer_putc(out, ',');
}
