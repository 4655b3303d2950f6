/* Time events that shorten the steps of a host whose solver sees the drive only once a step. See coarse_steps.c.
 *
 * The FMU looks ahead along the drive's likely course, and closes in on each peak of the watched outputs. It also asks
 * for short steps under a drive that has had corners or jumps, since the next one cannot be foreseen.
 *
 * The watched outputs are the response, except where that is a MEAN_RESPONSE: a voltage over a core without viscosity.
 * At an instant that has a cusp for each particle of the model, which no real core shows. So it stays the mean over a
 * step, B is watched in its place, and no step may take B far.
 */

enum { LOOKS_AHEAD = 17, JUMPS_TO_TRUST = 4 };

/* Each look goes this many times as far as the one before. The last goes two of the host's steps ahead. */
#define LOOK_GROWTH 1.4
/* A peak is worth a time event if it is this many times the present value. */
#define HIGHER_PEAK 1.005
/* The first step as a share of the model's typical period, and a step as a share of the time between two jumps. */
#define FIRST_STEP 1e-4
#define STEP_BETWEEN_JUMPS 0.005

/* Takes one step along the drive's likely course, between these times after the last sample. */
static bool step_ahead(Instance *m, const double present_u[], double from, double to) {
    const History *history = &m->history;
    for (size_t k = 0; k < DRIVE_WIDTH; k++) {
        const Samples *drive = &history->drives[k];
        const double ahead = is_voltage(k) ? (from + to) / 2 : to;
        const double change = likely_value(drive, 1 + ahead / history->last_dt) - drive->end;
        m->rows.u[DRIVE_COLUMN + k] = present_u[DRIVE_COLUMN + k] + change;
    }
    m->rows.u[DT_COLUMN] = to - from;
    return evaluate(m, GRAPH_STEP);
}

/* The likely course of the watched outputs, from the present at index 0. */
typedef struct {
    int last;
    double times[LOOKS_AHEAD + 1], values[LOOKS_AHEAD + 1][WATCHED_WIDTH];
} Outlook;

static void look_ahead(Instance *m, const Accepted *present, Outlook *outlook) {
    const double horizon = 2 * fmax(m->history.host.span, m->history.host.earlier_span);
    const Logger logger = m->logger;
    double present_u[U_WIDTH], ahead = horizon / pow(LOOK_GROWTH, LOOKS_AHEAD - 1);
    m->logger.off = true; /* a fault on a guessed course is none of the host's business */
    memcpy(present_u, m->rows.u, sizeof present_u);
    memcpy(m->rows.s, present->s, sizeof present->s);
    outlook->times[0] = 0;
    for (int look = 0;; look++, ahead *= LOOK_GROWTH) {
        outlook->last = look;
        memcpy(outlook->values[look], m->rows.s + WATCHED_COLUMN, sizeof outlook->values[look]);
        if (look == LOOKS_AHEAD || !step_ahead(m, present_u, outlook->times[look], ahead)) break;
        outlook->times[look + 1] = ahead;
    }
    memcpy(m->rows.u, present_u, sizeof present_u);
    m->logger = logger;
}

/* Each of the next four gives the longest step that it allows, or infinity. */

static double step_towards_peak(const Outlook *outlook, size_t k) {
    int highest = 0;
    for (int look = 1; look <= outlook->last; look++) {
        if (fabs(outlook->values[look][k]) > fabs(outlook->values[highest][k])) highest = look;
    }
    if (highest == outlook->last || !tops(outlook->values[highest][k], outlook->values[0][k], HIGHER_PEAK)) {
        return INFINITY;
    }
    return fmax(outlook->times[1], outlook->times[highest] / 2);
}

static double step_of_wanted_move(const Outlook *outlook, size_t k) {
    const double start = outlook->values[0][k];
    for (int look = 1; look <= outlook->last; look++) {
        const double before = fabs(outlook->values[look - 1][k] - start);
        const double after = fabs(outlook->values[look][k] - start);
        if (after <= WANTED_MOVE) continue;
        const double share = (WANTED_MOVE - before) / (after - before);
        return fmax(outlook->times[1], (1 - share) * outlook->times[look - 1] + share * outlook->times[look]);
    }
    return INFINITY;
}

/* A jump between two samples counts from the later one, which misplaces a voltage's flux for good. */
static double step_between_jumps(const Samples *voltage, double time, double span) {
    const Jumps *jumps = &voltage->jumps;
    const double since = time - jumps->time;
    const bool may_be_square = fabs(voltage->slope) * span < 1e-9 * fabs(voltage->end);
    const bool expected = jumps->count ? since < 10 * fmax(jumps->gaps[0], jumps->gaps[1]) : may_be_square;
    if (!expected || jumps->on_own_steps >= JUMPS_TO_TRUST) return INFINITY;
    const double gap = jumps->count ? fmin(jumps->gaps[0], jumps->gaps[1]) : since;
    return fmax(span / 62.83, STEP_BETWEEN_JUMPS * gap);
}

/* The floor divides no step of the host's, whose end would then pass for one that the FMU had asked for. */
static double step_between_corners(const Samples *drive, double span) {
    return drive->sharpness > 0 ? fmax(span / 15.71, 1 / drive->sharpness) : INFINITY;
}

/* Sets the time by which the next step should end. The last record must be at the present time. */
static void plan_next_step(Instance *m) {
    History *history = &m->history;
    HostSteps *host = &history->host;
    if (history->has_start && history->count == 1) {
        *host = (HostSteps){.own_time = m->time, .limit = m->time + FIRST_STEP * TYPICAL_PERIOD};
        for (size_t k = 0; k < DRIVE_WIDTH; k++) history->drives[k].jumps.time = m->time;
        return;
    }
    if (!host->blind) return;
    /* Until the host has shown the length of its own steps, each doubles the time since the start. */
    double step = host->has_own_step ? INFINITY : host->span;
    Outlook outlook;
    look_ahead(m, &history->records[history->count - 1], &outlook);
    for (size_t k = 0; k < WATCHED_WIDTH; k++) {
        step = fmin(step, step_towards_peak(&outlook, k));
        if (MEAN_RESPONSE) step = fmin(step, step_of_wanted_move(&outlook, k));
    }
    for (size_t k = 0; k < DRIVE_WIDTH; k++) {
        const Samples *drive = &history->drives[k];
        if (is_voltage(k)) step = fmin(step, step_between_jumps(drive, m->time, host->span));
        else step = fmin(step, step_between_corners(drive, host->span));
    }
    const bool needless = host->has_own_step && step > fmax(host->span, host->earlier_span);
    host->limit = needless ? m->time : m->time + step;
}

/* Infinity if there is none. */
static double next_event_time(const Instance *m) {
    const History *history = &m->history;
    const double spot = history->spot.time, limit = history->host.limit;
    const bool wants_spot = history->spot.asked && spot > m->time, limits = limit > m->time && !is_at(m->time, limit);
    return fmin(wants_spot ? spot : INFINITY, limits ? limit : INFINITY);
}
