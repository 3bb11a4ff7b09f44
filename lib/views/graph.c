/*
 * graph.dot. A small job has a ring of boxes that tell all. A larger one has rows of tiles, and
 * the rest of what a box would say is the tile's tooltip.
 */
#include <inttypes.h>
#include <math.h>

#include "lib/base/memory.h"
#include "lib/text/escape.h"
#include "lib/text/units.h"
#include "lib/views/collectives.h"
#include "lib/views/labels.h"
#include "lib/views/traffic.h"

#define MOST_BOXES 16
#define MOST_LABELLED_ARROWS 32
#define MOST_ARROWS 4096
#define MOST_WIDENINGS 6
#define NAME_CHARACTERS 28
#define FONT_SIZE 11
#define LINE_HEIGHT 13
#define CHARACTER_WIDTH 6.2
#define POINTS_PER_INCH 72
#define RED "#c62828"
#define PURPLE "#6a1b9a"
#define ORANGE "#e65100"

struct drawing {
	const struct view *view;
	struct traffic traffic;
	struct layout layout;
	bool has_boxes, has_arrow_labels;
	size_t arrow_count, unlabelled_count;
	struct arrow *arrows; /* these two are by flow */
	struct label *labels;
};

static void put_id(struct buffer *out, const struct traffic *traffic, size_t index)
{
	if (traffic->is_by_host)
		buffer_printf(out, "h%zu", index);
	else if (traffic->parties[index].ranks[0] < 0)
		buffer_puts(out, "outside");
	else
		buffer_printf(out, "r%d", traffic->parties[index].ranks[0]);
}

static void put_trouble(struct buffer *out, const struct party *party, size_t count,
			const char *what)
{
	if (count && party->rank_count > 1)
		buffer_printf(out, "\\n%zu %s", count, what);
	else if (count)
		buffer_printf(out, "\\n%s", what);
}

static void put_kernels(struct buffer *out, const struct rank_sum *sum)
{
	for (size_t i = 0; i < TOP_KERNELS && sum->top_kernels[i]; i++) {
		buffer_puts(out, "\\n");
		escape_dot(out, sum->top_kernels[i]->key.name->text, NAME_CHARACTERS);
		buffer_printf(out, "  %s",
			      readable_duration((double)sum->top_kernels[i]->total_ns).text);
	}
}

static void put_description(struct buffer *out, const struct traffic *traffic,
			    const struct party *party)
{
	if (party->rank_count == 1 && party->ranks[0] < 0) {
		buffer_puts(out, "other processes");
		return;
	}
	buffer_puts(out, party->rank_count > 1 ? "ranks " : "rank ");
	format_rank_list(out, party->ranks, party->rank_count, 3);
	if (!party->first) {
		buffer_puts(out, "\\nnot traced");
		return;
	}
	buffer_puts(out, " on ");
	escape_dot(out, party->first->host->text, NAME_CHARACTERS);
	buffer_printf(out, "\\n%.0f%% in MPI", percent_of(party->mpi_ns, party->recorded_ns));
	if (traffic->is_by_host)
		buffer_printf(out, "\\n%s sent within it",
			      readable_size((double)party->inner_bytes).text);
	else
		put_kernels(out, party->first);
	put_trouble(out, party, party->culprits,
		    party->culprits > 1 ? "slow the job" : "slows the job");
	put_trouble(out, party, party->slowed, "slowed by a rule");
	put_trouble(out, party, party->failed, "failed by a rule");
	put_trouble(out, party, party->died, "died");
}

static void put_tile_label(struct buffer *out, const struct traffic *traffic,
			   const struct party *party)
{
	if (!traffic->is_by_host)
		buffer_printf(out, "%d", party->ranks[0]);
	else
		escape_dot(out, party->first ? party->first->host->text : "others",
			   NAME_CHARACTERS);
	if (party->died || party->failed)
		buffer_puts(out, party->died ? "\\ndied" : "\\nfailed");
	else if (party->first)
		buffer_printf(out, "\\n%.0f%%", percent_of(party->mpi_ns, party->recorded_ns));
}

static void put_colours(struct buffer *out, const struct party *party)
{
	const double share = percent_of(party->mpi_ns, party->recorded_ns) / 100;

	if (party->died || party->failed)
		buffer_printf(
			out, "class=\"%s\", fillcolor=\"#ffcdd2\", color=\"" RED "\", penwidth=2.5",
			party->failed ? "failed" : "died");
	else if (!party->first)
		buffer_puts(out, "style=\"rounded,dashed\"");
	else if (party->culprits)
		buffer_printf(
			out,
			"class=\"culprit%s\", fillcolor=\"#e1bee7\", color=\"%s\", penwidth=2.5",
			party->slowed ? " slowed" : "", party->slowed ? ORANGE : PURPLE);
	else
		buffer_printf(out, "fillcolor=\"#%02x%02x%02x\"%s", 247 - (int)(150 * share),
			      251 - (int)(85 * share), 255 - (int)(30 * share),
			      party->slowed ? ", class=\"slowed\", color=\"" ORANGE
					      "\", penwidth=2.5"
					    : "");
}

static void put_party(struct buffer *out, const struct drawing *drawing, size_t index)
{
	const struct party *party = &drawing->traffic.parties[index];
	const struct point place = layout_place(&drawing->layout, index);

	buffer_putc(out, '\t');
	put_id(out, &drawing->traffic, index);
	buffer_puts(out, " [label=\"");
	if (!drawing->has_boxes) {
		put_tile_label(out, &drawing->traffic, party);
		buffer_puts(out, "\", tooltip=\"");
	}
	put_description(out, &drawing->traffic, party);
	buffer_puts(out, "\", ");
	put_colours(out, party);
	buffer_printf(out, ", pos=\"%ld,%ld\"];\n", lround(place.x), lround(place.y));
}

static void put_amounts(struct buffer *out, const struct flow *flow)
{
	buffer_printf(out, "%s\\n%s msg%s", readable_size((double)flow->bytes).text,
		      readable_count((double)flow->messages).text, flow->messages == 1 ? "" : "s");
	if (flow->delayed)
		buffer_printf(out, "\\n%s delayed", readable_count((double)flow->delayed).text);
}

static void put_point(struct buffer *out, const char *before, struct point point)
{
	buffer_printf(out, "%s%ld,%ld", before, lround(point.x), lround(point.y));
}

static void put_flow(struct buffer *out, const struct drawing *drawing, size_t index,
		     uint64_t most_bytes)
{
	const struct flow *flow = &drawing->traffic.flows[index];
	const struct arrow *arrow = &drawing->arrows[index];
	const struct label *label = &drawing->labels[index];
	const double share = percent_of(flow->bytes, most_bytes) / 100;
	const double width = 0.6 + (drawing->has_arrow_labels ? 2.4 : 1.4) * sqrt(share);

	buffer_putc(out, '\t');
	put_id(out, &drawing->traffic, flow->from);
	buffer_puts(out, " -> ");
	put_id(out, &drawing->traffic, flow->to);
	buffer_printf(out, " [%s=\"", label->is_placed ? "label" : "tooltip");
	put_amounts(out, flow);
	buffer_printf(out,
		      "\", messages=%" PRIu64 ", bytes=%" PRIu64 ", weight=%ld, penwidth=%.1f, ",
		      flow->messages, flow->bytes, 1 + lround(99 * share),
		      flow->delayed ? fmax(width, 2.5) : width);
	if (flow->delayed)
		buffer_puts(out, "class=\"slowed\", style=dashed, color=\"" ORANGE
				 "\", fontcolor=\"" ORANGE "\", ");
	put_point(out, "pos=\"e,", arrow->tip);
	for (size_t i = 0; i < COUNT_OF(arrow->points); i++)
		put_point(out, " ", arrow->points[i]);
	if (label->is_placed)
		put_point(out, "\", lp=\"", label->centre);
	buffer_puts(out, "\"];\n");
}

static void put_flows(struct buffer *out, const struct drawing *drawing)
{
	const struct flow *flows = drawing->traffic.flows;
	uint64_t most_bytes = 0;

	for (size_t i = 0; i < drawing->arrow_count; i++)
		most_bytes = flows[i].bytes > most_bytes ? flows[i].bytes : most_bytes;
	/* The ones that matter most are drawn last, on top. */
	for (size_t i = drawing->arrow_count; i-- > 0;)
		put_flow(out, drawing, i, most_bytes);
}

/* Of a label's text, whose lines end in \n. */
static struct point measure(const char *text)
{
	struct point size = {0, LINE_HEIGHT};
	double characters = 0;

	for (const char *at = text; *at; at++) {
		if (*at == '\\' && *++at == 'n') {
			size.y += LINE_HEIGHT;
			characters = 0;
		} else {
			size.x = fmax(size.x, CHARACTER_WIDTH * ++characters);
		}
	}
	return size;
}

/* Room for the longest line and the most lines of any box. */
static struct point measure_boxes(const struct traffic *traffic)
{
	SCOPED_BUFFER text = {0};
	struct point size = {0};

	for (size_t i = 0; i < traffic->party_count; i++) {
		text.size = 0;
		put_description(&text, traffic, &traffic->parties[i]);

		const struct point own = measure(buffer_text(&text));

		size = (struct point){fmax(size.x, 22 + own.x), fmax(size.y, 12 + own.y)};
	}
	return size;
}

/* A stencil looks like its mesh if a row is as long as the commonest step between its ranks. */
static size_t choose_columns(const struct traffic *traffic)
{
	const size_t square = (size_t)ceil(sqrt((double)traffic->party_count));
	SCOPED size_t *steps = must_calloc(2 * square + 1, sizeof(*steps));
	size_t best = square;

	for (size_t i = 0; i < traffic->flow_count; i++) {
		const struct flow *flow = &traffic->flows[i];
		const size_t step =
			flow->from > flow->to ? flow->from - flow->to : flow->to - flow->from;

		if (step <= 2 * square)
			steps[step]++;
	}
	for (size_t step = 2 * square; step >= (square + 1) / 2 && step > 1; step--)
		if (steps[step] > traffic->party_count / 2 && steps[step] > 2 * steps[best])
			best = step;
	return best;
}

/* Of too many flows, each sender keeps its first few, so that none looks silent. */
static size_t thin_out(struct traffic *traffic)
{
	if (traffic->flow_count <= MOST_ARROWS)
		return traffic->flow_count;

	SCOPED size_t *sent = must_calloc(traffic->party_count, sizeof(*sent));
	size_t kept = 0;

	for (size_t i = 0; i < traffic->flow_count; i++)
		if (sent[traffic->flows[i].from]++ * traffic->party_count < MOST_ARROWS)
			traffic->flows[kept++] = traffic->flows[i];
	return kept;
}

static struct point measure_tiles(const struct traffic *traffic)
{
	struct point size = {38, 32};

	for (size_t i = 0; traffic->is_by_host && i < traffic->party_count; i++) {
		const struct rank_sum *first = traffic->parties[i].first;

		size.x = fmax(size.x, 14 + CHARACTER_WIDTH * fmin(first ? first->host->length : 6,
								  NAME_CHARACTERS + 3));
	}
	return size;
}

/* The more arrows cross each box, the fainter they are. */
static unsigned arrow_opacity(const struct drawing *drawing)
{
	if (drawing->has_arrow_labels)
		return 0xff;
	return drawing->arrow_count > 8 * drawing->traffic.party_count ? 0x38 : 0x98;
}

static void route(struct drawing *drawing, struct layout layout)
{
	const struct flow *flows = drawing->traffic.flows;

	drawing->layout = layout;
	for (size_t i = 0; i < drawing->arrow_count; i++)
		drawing->arrows[i] = layout_arrow(&layout, flows[i].from, flows[i].to,
						  drawing->has_boxes ? 9 : 5);
}

/* The ring grows until every label has a place, as far as it can still be taken in at a glance. */
static void plan_labelled(struct drawing *drawing)
{
	const struct traffic *traffic = &drawing->traffic;
	const struct point box = measure_boxes(traffic);
	const int widenings = traffic->party_count <= MOST_BOXES / 2 ? MOST_WIDENINGS : 1;
	SCOPED_BUFFER text = {0};

	for (size_t i = 0; i < drawing->arrow_count; i++) {
		text.size = 0;
		put_amounts(&text, &traffic->flows[i]);
		drawing->labels[i].size = measure(buffer_text(&text));
	}
	for (int i = 0; i <= widenings && drawing->unlabelled_count; i++) {
		route(drawing, layout_ellipse(traffic->party_count, box,
					      (struct point){76 + 40 * i, 56 + 40 * i}));
		drawing->unlabelled_count = labels_place(&drawing->layout, drawing->arrows,
							 drawing->labels, drawing->arrow_count);
	}
}

static void plan(struct drawing *drawing)
{
	const struct traffic *traffic = &drawing->traffic;

	drawing->unlabelled_count = drawing->arrow_count = thin_out(&drawing->traffic);
	drawing->arrows = must_calloc(drawing->arrow_count + 1, sizeof(*drawing->arrows));
	drawing->labels = must_calloc(drawing->arrow_count + 1, sizeof(*drawing->labels));
	drawing->has_boxes = traffic->party_count <= MOST_BOXES;
	drawing->has_arrow_labels = drawing->has_boxes && drawing->arrow_count &&
				    drawing->arrow_count <= MOST_LABELLED_ARROWS;
	if (drawing->has_arrow_labels)
		plan_labelled(drawing);
	else if (drawing->has_boxes)
		route(drawing, layout_ellipse(traffic->party_count, measure_boxes(traffic),
					      (struct point){36, 30}));
	else
		route(drawing, layout_rows(traffic->party_count, choose_columns(traffic),
					   measure_tiles(traffic), (struct point){26, 24}));
}

static void put_title(struct buffer *out, const struct drawing *drawing)
{
	const struct traffic *traffic = &drawing->traffic;
	const size_t ranks = traffic->rank_sums.count;

	buffer_puts(out, "\tlabel=\"");
	escape_dot(out, drawing->view->session, LIMIT_SESSION_NAME);
	buffer_printf(out, ": %zu rank%s%s", ranks, ranks == 1 ? "" : "s",
		      traffic->is_by_host ? ", by host" : "");
	if (drawing->view->summary->lost)
		buffer_printf(out, "; %" PRIu64 " events were lost", drawing->view->summary->lost);
	if (!drawing->has_boxes)
		buffer_puts(out, "\\nTiles show the share of time in MPI. Point at one for more.");
	else if (drawing->unlabelled_count)
		buffer_puts(out,
			    "\\nThicker arrows carry more bytes. Point at one for its figures.");
	if (drawing->arrow_count < traffic->flow_count)
		buffer_printf(out, "\\nOnly each sender's heaviest arrows are drawn: %zu of %zu.",
			      drawing->arrow_count, traffic->flow_count);
	buffer_puts(out, "\";\n");
}

static double bottom_of(const struct drawing *drawing)
{
	double bottom = layout_bottom(&drawing->layout);

	for (const struct label *at = drawing->labels; at < drawing->labels + drawing->arrow_count;
	     at++)
		if (at->is_placed)
			bottom = fmin(bottom, at->centre.y - at->size.y / 2 - LINE_HEIGHT);
	return bottom;
}

static void put_collectives(struct buffer *out, const struct drawing *drawing)
{
	SCOPED_BUFFER label = {0};
	const double height =
		12 + LINE_HEIGHT * (double)describe_collectives(&label, drawing->view);

	if (label.size)
		buffer_printf(out,
			      "\tcollectives [label=\"%s\", shape=note, style=filled, "
			      "fillcolor=\"#fffde7\", width=0, height=0, margin=\"0.12,0.06\", "
			      "pos=\"0,%ld\"];\n",
			      buffer_text(&label), lround(bottom_of(drawing) - height / 2));
}

static void count_culprits(struct traffic *traffic, const struct gist *gist)
{
	for (size_t i = 0; gist && gist->culprits.count && i < traffic->party_count; i++)
		for (size_t j = 0; j < traffic->parties[i].rank_count; j++)
			traffic->parties[i].culprits +=
				rank_set_has(&gist->culprits, traffic->parties[i].ranks[j]);
}

void render_graph(const struct view *view, struct buffer *out)
{
	struct drawing drawing = {.view = view, .traffic = traffic_collect(view)};

	count_culprits(&drawing.traffic, view->gist);
	plan(&drawing);
	buffer_printf(out,
		      "digraph ranks {\n"
		      "\tgraph [layout=nop2, outputorder=edgesfirst, labelloc=t, pad=0.2, "
		      "fontname=Helvetica, fontsize=16];\n"
		      "\tnode [shape=box, style=\"rounded,filled\", color=\"#607d8b\", margin=0, "
		      "fontname=Helvetica, fontsize=%d, width=%.2f, height=%.2f];\n"
		      "\tedge [color=\"#455a64%02x\", arrowsize=%s, fontname=Helvetica, "
		      "fontsize=10];\n",
		      FONT_SIZE, drawing.layout.box.x / POINTS_PER_INCH,
		      drawing.layout.box.y / POINTS_PER_INCH, arrow_opacity(&drawing),
		      drawing.has_boxes ? "0.8" : "0.4");
	put_title(out, &drawing);
	for (size_t i = 0; i < drawing.traffic.party_count; i++)
		put_party(out, &drawing, i);
	put_flows(out, &drawing);
	put_collectives(out, &drawing);
	buffer_puts(out, "}\n");
	free(drawing.arrows);
	free(drawing.labels);
	traffic_free(&drawing.traffic);
}
