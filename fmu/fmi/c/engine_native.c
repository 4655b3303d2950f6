/* Runs the graphs as the C code that was generated from them. */

#define HYST_STATIC
#include "graphs.c"

typedef struct {
    hyst_graph *graphs[3];
} Engine;

static bool engine_open(Engine *engine, const Logger *logger, const Rows *rows, const char *resources) {
    engine->graphs[GRAPH_START] = hyst_select_start();
    engine->graphs[GRAPH_STEP] = hyst_select_step();
#if HAS_RATES
    engine->graphs[GRAPH_RATES] = hyst_select_rates();
#endif
    return true;
}

static inline bool engine_run(Engine *engine, const Rows *rows, Graph graph) {
    double *out = graph == GRAPH_RATES ? rows->rates : rows->next;
    for (size_t core = 0; core < BATCH; core++) {
        engine->graphs[graph](rows->u + core * U_WIDTH, rows->s + core * S_WIDTH, out + core * S_WIDTH);
    }
    return true;
}

/* The record has no second home here, and there is nothing to release. */
static bool engine_fetch_record(Engine *engine, const Rows *rows) { return true; }
static bool engine_store_record(Engine *engine, const Rows *rows) { return true; }
static void engine_close(Engine *engine) {}
