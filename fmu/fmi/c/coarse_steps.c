/* Model Exchange under a host whose solver does not see the inputs move: explicit Euler, or one that holds them.
 *
 * Such a step is only of first order. The FMU takes it again in parts, as in co-simulation, and asks for an event to
 * hand over the corrected linked fluxes.
 */

enum { FEW_PARTS = 8, MANY_PARTS = 64 };

static bool is_euler_step(const Instance *m, const Accepted *from) {
    if (m->feeding.time != from->time) return false;
    for (size_t k = 0; k != STATE_COUNT; k++) {
        const double move = (m->time - from->time) * m->feeding.rates[k], start = from->s[STATE_COLUMNS[k]];
        if (fabs(m->states[k] - start - move) > 1e-6 * fabs(move) + 1e-14 * fabs(start)) return false;
    }
    return true;
}

/* Whether a linked flux has ended the step at a rate that differs from its mean one by this share. */
static bool flux_has_curved(const Instance *m, const Accepted *from, double share) {
    for (size_t k = 0; k != LINKED_COUNT; k++) {
        const double move = m->states[k] - from->s[STATE_COLUMNS[k]];
        const double straight = (m->time - from->time) * m->rows.rates[S_WIDTH + k];
        if (fabs(straight - move) > share * fabs(move) + 1e-5 * STATE_NOMINALS[k]) return true;
    }
    return false;
}

/* The inputs for one part of the step from this record. A voltage is the part's mean. */
static void set_part(Instance *m, const Accepted *from, const double last_u[], int part, int parts) {
    double *const u = m->rows.u;
    for (size_t k = 0; k < U_WIDTH; k++) u[k] = from->u[k] + (last_u[k] - from->u[k]) * (part + 1) / parts;
    for (size_t k = 0; k < DRIVE_WIDTH; k++) {
        const Samples *drive = &m->history.drives[k];
        const double middle = (part + 0.5) / parts, end = (part + 1.0) / parts;
        if (is_voltage(k)) u[DRIVE_COLUMN + k] = likely_value(drive, middle);
        else u[DRIVE_COLUMN + k] -= drive->sag * end * (1 - end);
    }
    u[DT_COLUMN] = (m->time - from->time) / parts;
}

/* Takes the step from this record in parts, notes what it hides, and puts their result in place of the solver's. */
static bool repeat_step(Instance *m, const Accepted *from) {
    const int parts = flux_has_curved(m, from, 0.1) ? MANY_PARTS : FEW_PARTS;
    Accepted last_part = {.time = m->time - (m->time - from->time) / parts};
    double last_u[U_WIDTH], halfway[WATCHED_WIDTH] = {0};
    memcpy(last_u, m->rows.u, sizeof last_u);
    memcpy(m->rows.s, from->s, sizeof from->s);
    bool fine = true;
    for (int part = 0; fine && part < parts; part++) {
        if (part == parts - 1) {
            memcpy(last_part.u, m->rows.u, sizeof last_part.u);
            memcpy(last_part.s, m->rows.s, sizeof last_part.s);
        }
        set_part(m, from, last_u, part, parts);
        fine = evaluate(m, GRAPH_STEP);
        if (fine) watch_part(m, from, part + 1, parts, halfway);
    }
    memcpy(m->rows.u, last_u, sizeof last_u);
    m->stale = true;
    if (!fine || !(LINKED_COUNT || RATE_DEPENDENT)) return fine; /* else the one step was exact */
    for (size_t k = 0; k != LINKED_COUNT; k++) m->states[k] = m->rows.s[STATE_COLUMNS[k]];
    accept(&m->history, last_part.time, last_part.u, last_part.s); /* the outputs are a trial step from here */
    m->history.corrected = LINKED_COUNT > 0;
    return true;
}

static bool gains_by_parts(const Instance *m, const Accepted *from) {
    if (m->history.corrected) return false; /* the host has let the last event pass, and keeps its own states */
    bool moved = false;
    for (size_t k = 0; k < DRIVE_WIDTH; k++) moved |= m->history.drives[k].end != m->history.drives[k].start;
    return moved || flux_has_curved(m, from, 0.002);
}

/* Corrects or refuses the step that the host is completing, if it needs that. */
static bool review_step(Instance *m) {
    History *history = &m->history;
    const uint32_t count = records_before(history, m->time);
    if (!count || count != history->count) return true;
    const Accepted *from = &history->records[count - 1];
    if (m->time - from->time < 1e-6 * TYPICAL_PERIOD) return true;
    history->host.blind = m->feeding.held || is_euler_step(m, from);
    if (!history->host.blind) {
        take_step_end(&history->host, m->time, false);
        return true;
    }
    return take_samples(m, from) && (!gains_by_parts(m, from) || repeat_step(m, from));
}

/* Gives the host the corrected states, if there are any. It may have set its own again since. */
static bool hand_over_states(Instance *m) {
    History *history = &m->history;
    if (!history->corrected || !history->count) return false;
    history->corrected = false;
    const Accepted *last = &history->records[history->count - 1];
    if (last->time != m->time) return false;
    for (size_t k = 0; k != LINKED_COUNT; k++) m->states[k] = last->s[STATE_COLUMNS[k]];
    m->stale = true;
    return true;
}
