/* The life of an instance, and its co-simulation step. Every function that returns false has logged why. */

typedef enum {
    INSTANTIATED = 1,
    INITIALISING = 2,
    STEPPING = 4,
    UNMOVED = 8, /* Model Exchange is initialised, and the host has changed neither the time nor the states */
    INTEGRATING = 16,
    TERMINATED = 32,
    STARTING = INSTANTIATED | INITIALISING,
    EXCHANGING = UNMOVED | INTEGRATING,
    RUNNING = STEPPING | EXCHANGING
} Phase;

enum { CACHE_LINE = 64, LINE_VALUES = CACHE_LINE / sizeof(double) };

#define U_COUNT ((size_t)BATCH * U_WIDTH)
#define S_COUNT ((size_t)BATCH * S_WIDTH)
#define WHOLE_LINES(values) (((values) + LINE_VALUES - 1) / LINE_VALUES * LINE_VALUES)

/* How a Model Exchange host feeds the inputs. Most set them for every evaluation. Some, such as FMPy with CVode,
 * hold them while their solver runs, and renew them only between its steps. */
typedef struct {
    bool fresh;        /* they were set after the last evaluation */
    double since;      /* the time of the first evaluation that saw them */
    bool held;         /* the solver last asked for derivatives at another time than that */
    double u[U_WIDTH]; /* the inputs that it saw */
    double time, rates[STATE_COUNT + 1]; /* when it asked, and what it got */
} Feeding;

/* Where the trials since the last completed step have led, each time that they reached further than before. */
typedef struct {
    double time, level[PATH_WIDTH];
    uint32_t advances, moves[PATH_WIDTH][2]; /* down and up */
} Excursion;

typedef struct {
    Rows rows;
    double time, stop_time;
    Phase phase;
    bool exchange; /* Model Exchange, not co-simulation */
    bool stale;    /* something was set since the graphs last ran */
    Engine engine;
    Logger logger;
    Feeding feeding;
    Excursion excursion;
    double states[STATE_COUNT + 1]; /* the continuous states, as the host last set them */
    double trial_u[U_WIDTH];        /* the inputs of the last trial step */
    History history;
} Instance;

static const char *phase_name(Phase phase) {
    switch (phase) {
        case INSTANTIATED: return "before initialisation";
        case INITIALISING: return "during initialisation";
        case STEPPING: return "in co-simulation after initialisation";
        case UNMOVED: return "in Model Exchange after initialisation";
        case INTEGRATING: return "in Model Exchange once it is integrating";
        default: return "after termination";
    }
}

/* Refuses a value, after which the instance is as it was and can go on. */
static bool refuse_value(Instance *m, const char *name, double value) {
    m->logger.discarding = true;
    return refuse(&m->logger, "%s must be finite, not %g", name, value);
}

static inline bool in_phase(const Instance *m, unsigned phases, const char *action) {
    if (!m) return false;
    return (m->phase & phases) || refuse(&m->logger, "cannot %s %s", action, phase_name(m->phase));
}

static inline bool given(const Instance *m, const void *pointer) {
    return m && (pointer || refuse(&m->logger, "an argument is a null pointer"));
}

static bool unsupported(const Instance *m, const char *feature) {
    return m && refuse(&m->logger, "this FMU has no %s", feature);
}

static bool reset(Instance *m) {
    if (!m) return false;
    for (size_t core = 0; core < BATCH; core++) memcpy(m->rows.u + core * U_WIDTH, U_START, sizeof U_START);
    m->time = 0;
    m->stop_time = INFINITY;
    memset(&m->history, 0, offsetof(History, records));
    m->excursion = (Excursion){0};
    m->feeding.time = NAN;
    m->phase = INSTANTIATED;
    m->feeding.fresh = true;
    m->feeding.held = false;
    m->stale = true;
    return true;
}

static void free_instance(Instance *m) {
    if (m) engine_close(&m->engine);
    free(m);
}

/* The one allocation of a run: the instance, then its rows, then its name. */
static Instance *instantiate(Logger logger, const char *token, const char *resources, bool exchange) {
    if (!logger.name) logger.name = "";
    if (!check_request(&logger, token, exchange)) return NULL;
    const size_t values = WHOLE_LINES(U_COUNT) + 2 * WHOLE_LINES(S_COUNT) + S_WIDTH + STATE_COUNT;
    Instance *m = calloc(1, sizeof *m + CACHE_LINE + values * sizeof(double) + strlen(logger.name) + 1);
    if (!m) {
        refuse(&logger, "out of memory");
        return NULL;
    }
    char *tail = (char *)(m + 1);
    m->rows.u = (double *)(void *)(tail + CACHE_LINE - (uintptr_t)tail % CACHE_LINE);
    m->rows.s = m->rows.u + WHOLE_LINES(U_COUNT);
    m->rows.next = m->rows.s + WHOLE_LINES(S_COUNT);
    m->rows.rates = m->rows.next + WHOLE_LINES(S_COUNT);
    m->logger = logger;
    m->logger.name = strcpy((char *)(m->rows.u + values), logger.name);
    m->exchange = exchange;
    reset(m);
    if (engine_open(&m->engine, &m->logger, &m->rows, resources)) return m;
    free_instance(m);
    return NULL;
}

static bool refuse_fault(Instance *m, size_t core, double code) {
    m->logger.discarding = (m->phase & RUNNING) != 0;
    const size_t count = sizeof FAULTS / sizeof *FAULTS;
    const char *cause = code >= 1 && code <= (double)count ? FAULTS[(size_t)code - 1] : "the model failed";
    if (BATCH == 1) return refuse(&m->logger, "%s", cause);
    return refuse(&m->logger, "core %lu (counted from 0): %s", (unsigned long)core, cause);
}

/* Runs a graph. After a fault in any core, the record of every core is as it was. */
static inline bool evaluate(Instance *m, Graph graph) {
    if (!engine_run(&m->engine, &m->rows, graph)) return false;
    double *out = graph == GRAPH_RATES ? m->rows.rates : m->rows.next;
    for (size_t core = 0; core < BATCH; core++) {
        if (out[core * S_WIDTH] != 0) return refuse_fault(m, core, out[core * S_WIDTH]);
    }
    if (graph != GRAPH_RATES) {
        m->rows.next = m->rows.s;
        m->rows.s = out;
    }
    return true;
}

static void read_states(Instance *m) {
    for (size_t k = 0; k != STATE_COUNT; k++) m->states[k] = m->rows.s[STATE_COLUMNS[k]];
}

/* Puts the record from which a trial starts into s, and the trial's length into u. */
static inline bool prepare_trial(Instance *m) {
    const uint32_t count = records_before(&m->history, m->time);
    double *const dt = m->rows.u + DT_COLUMN;
    if (!count) { /* some hosts give the first inputs only after initialisation */
        *dt = 0;
        if (!m->history.count || m->history.has_start) return evaluate(m, GRAPH_START);
        return refuse(&m->logger, "cannot go back to the time %g: later steps have been completed", m->time);
    }
    const Accepted *from = &m->history.records[count - 1];
    *dt = m->time - from->time;
    /* While a sample is held, so are its outputs, unless it outlasts the sample before it. */
    if (count > 1 && is_held_sample(from, m->rows.u) && *dt < 1.001 * (from->time - from[-1].time)) {
        *dt = from->time - from[-1].time;
        from--;
    }
    memcpy(m->rows.s, from->s, sizeof from->s);
    return true;
}

/* A trial step to the host's time and states. While a host holds the inputs, the drive runs on at its given rate. */
static inline bool evaluate_rates(Instance *m) {
    double *const u = m->rows.u;
    const double drive = u[DRIVE_COLUMN];
    if (m->feeding.fresh) m->feeding.since = m->time;
    m->feeding.fresh = false;
#if NEEDS_DRIVE_RATE
    u[DRIVE_COLUMN] += u[DRIVE_RATE_COLUMN] * (m->time - m->feeding.since);
#endif
    bool fine = prepare_trial(m);
    if (fine && (m->phase & (STARTING | UNMOVED))) read_states(m);
    for (size_t k = 0; k != STATE_COUNT; k++) {
        /* At the start time, the core is taken slowly to states other than its own. */
        if (u[DT_COLUMN] == 0 && m->rows.s[STATE_COLUMNS[k]] != m->states[k]) u[DT_COLUMN] = 1e6 * TYPICAL_PERIOD;
        m->rows.s[STATE_COLUMNS[k]] = m->states[k];
    }
    fine = fine && evaluate(m, GRAPH_RATES);
    u[DT_COLUMN] = 0;
    memcpy(m->trial_u, u, sizeof m->trial_u);
    u[DRIVE_COLUMN] = drive;
    return fine;
}

static bool refuse_uncompleted(const Instance *m) {
    return refuse(&m->logger, "the host has come to the time %g without completing its steps, so the core has no "
                  "memory of them: call completedIntegratorStep after each, or use co-simulation", m->time);
}

/* A trial goes straight from the last record. That is wrong once the solver has gone well past a reversal. */
static inline bool follow_excursion(Instance *m) {
    enum { CLEAR_MOVES = 16 };
    Excursion *path = &m->excursion;
    if (m->phase != INTEGRATING) return true;
    const bool further = !path->advances || m->time > path->time;
    bool reversed = false;
    for (size_t k = 0; k < PATH_WIDTH; k++) {
        const double value = m->rows.rates[PATH_COLUMN + k];
        if (!path->advances) path->level[k] = value;
        if (further && fabs(value - path->level[k]) > 1e-3 * PATH_NOMINAL) {
            path->moves[k][value > path->level[k]]++;
            path->level[k] = value;
        }
        reversed |= path->moves[k][0] >= CLEAR_MOVES && path->moves[k][1] >= CLEAR_MOVES;
    }
    if (further) path->time = m->time;
    path->advances += further;
    return !reversed || refuse_uncompleted(m);
}

/* Brings what is computed in line with what was set. In a running co-simulation only a step does that. */
static inline bool refresh(Instance *m) {
    if (!m->stale) return true;
    if (HAS_RATES && m->exchange) {
        if (!evaluate_rates(m) || !follow_excursion(m)) return false;
    } else if ((m->phase & STARTING) && !evaluate(m, GRAPH_START)) {
        return false;
    }
    m->stale = false;
    return true;
}

/* Makes the present trial of Model Exchange the record from which later ones start. */
static bool accept_trial(Instance *m) {
    if (!refresh(m)) return false;
    if (m->rows.rates[TOO_LONG_COLUMN] != 0) {
        return refuse(&m->logger, "the solver's step to the time %g is too long for a winding's time constant: take "
                      "shorter steps, an implicit solver or co-simulation", m->time);
    }
    accept(&m->history, m->time, m->trial_u, m->rows.rates);
    m->excursion = (Excursion){0};
    return true;
}

static inline bool finite_time(const Instance *m, double time) {
    return isfinite(time) || refuse(&m->logger, "the time must be finite, not %g", time);
}

static bool set_start_time(Instance *m, double time) {
    if (!in_phase(m, STARTING, "set the start time") || !finite_time(m, time)) return false;
    m->time = time;
    m->stale = m->feeding.fresh = true;
    return true;
}

static bool move_phase(Instance *m, unsigned from, Phase to, const char *action) {
    if (!in_phase(m, from, action)) return false;
    m->phase = to;
    return true;
}

static bool enter_initialisation(Instance *m) {
    return move_phase(m, INSTANTIATED, INITIALISING, "enter initialisation");
}

static bool exit_initialisation(Instance *m) {
    if (!in_phase(m, INITIALISING, "exit initialisation") || !refresh(m)) return false;
    if (HAS_RATES && m->exchange && !accept_trial(m)) return false;
    m->phase = m->exchange ? UNMOVED : STEPPING;
    return true;
}

static inline bool do_step(Instance *m, double time, double dt) {
    if (!in_phase(m, STEPPING, "do a step") || !finite_time(m, time)) return false;
    if (isfinite(dt) && time + dt > m->stop_time + 1e-6 * dt + 1e-9 * fabs(m->stop_time)) {
        return refuse(&m->logger, "a step to the time %g goes past the stop time %g", time + dt, m->stop_time);
    }
    for (size_t core = 0; core < BATCH; core++) m->rows.u[core * U_WIDTH + DT_COLUMN] = dt;
    if (!evaluate(m, GRAPH_STEP)) return false;
    m->time = time + dt;
    m->stale = false;
    return true;
}
