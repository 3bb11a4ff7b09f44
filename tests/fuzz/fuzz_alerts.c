/* Another node's or an archive's alerts, and its notes on mistakes, from which more are raised. */
#include "lib/alerts/ledger.h"
#include "lib/mistakes/judge/judge.h"
#include "lib/mistakes/note.h"
#include "tests/fuzz/fuzz.h"
#include "tests/unit/chance.h"

#define RANKS 3
#define LOOKS 3

static void put_made_alerts(struct buffer *out)
{
	struct ledger ledger = {0};
	const int32_t ranks[] = {1, 2};

	for (enum alert_kind kind = 0; kind < ALERT_KIND_COUNT; kind++)
		ledger_add(&ledger,
			   &(struct alert){.kind = kind,
					   .key = 1 + below(9),
					   .job = below(2),
					   .ranks = ranks,
					   .rank_count = below(3),
					   .site = "a.c:1",
					   .text = any_character(),
					   .postmortem = below(4) ? NULL : "so"},
			   kind);
	ledger_encode(&ledger, ROWS_ALL, out);
	ledger_free(&ledger);
}

static void put_made_notes(struct buffer *out)
{
	struct name_pool names = {0};

	for (uint64_t i = 0; i < 24; i++)
		note_put(out,
			 &(struct note){.kind = i < RANKS ? NOTE_BEGIN
							  : (enum note_kind)below(NOTE_KIND_COUNT),
					.api = API_MPI,
					.flags = (unsigned)below(512),
					.rank = (int32_t)(i % RANKS),
					.peer = (int32_t)below(RANKS),
					.size = RANKS,
					.job = 1,
					.number = below(2),
					.position = i / RANKS,
					.call = name_pool_text(&names,
							       below(2) ? "MPI_Send" : "MPI_Bcast"),
					.site = any_name(&names),
					.text = any_name(&names)});
	name_pool_free(&names);
}

void fuzz_set_up(void)
{
	for (int i = 0; i < 16; i++) {
		struct buffer seed = {0};
		SCOPED_BUFFER alerts = {0};

		if (i % 4 == 0)
			put_made_alerts(&alerts);
		put_bytes(&seed, alerts.data, alerts.size);
		put_made_notes(&seed);
		add_seed(&seed);
	}
}

static void raise_in(void *ledger, const struct alert *alert)
{
	ledger_add(ledger, alert, 0);
}

void fuzz_one(struct reader in)
{
	const struct reader alerts = get_bytes(&in);
	struct ledger ledger = {0}, copy = {0};
	struct judge *judge = judge_new();
	struct buffer text = {0};

	ledger_merge(&ledger, &(struct buffer){(char *)alerts.at, reader_left(&alerts), 0},
		     ROWS_ALL, 5);
	judge_take(judge, (struct note_source){1, .shift_ns = 5}, in.at, reader_left(&in));
	for (int look = 1; look <= LOOKS; look++)
		judge_look(judge, look == LOOKS, (struct alert_sink){raise_in, &ledger});
	judge_free(judge);
	ledger_encode(&ledger, ROWS_ALL, &text);
	REQUIRE(ledger_merge(&copy, &text, ROWS_ALL, 0) >= 0);
	text.size = 0;
	ledger_render(&ledger, &text);
	buffer_append(&text, ledger.postmortem.data, ledger.postmortem.size);
	check_text(&text);
	ledger_free(&ledger);
	ledger_free(&copy);
}
