/* Model Exchange under a host whose solver does not see the inputs move: explicit Euler, or one that holds them.
 *
 * Such a step is only of first order. The FMU takes it again in parts, as in co-simulation, and asks for an event to
 * hand over the corrected linked fluxes. Samples that lie too far apart even for that are an error.
 */

enum { FEW_PARTS = 8, MANY_PARTS = 64, MOST_BENT_STEPS = 8, FIRST_SPOTS = 3, STEPS_BETWEEN_SPOTS = 24 };

/* A sine's second differences pass this share of its peak at under 18 samples a period. */
#define SHARP_BEND 0.12
/* As a share of the model's typical period. */
#define LONG_STEP 0.07
/* A change of slope, times the step, as a share of the peak. It cuts at most a quarter of that off a corner. */
#define HARMLESS_CORNER 0.01
#define GOLDEN_RATIO 1.618034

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

static bool is_voltage(size_t drive) {
    bool linked = false;
    for (size_t k = 0; k != LINKED_COUNT; k++) linked |= LINKED_WINDINGS[k] == drive;
    return linked;
}

/* A drive at this share of the last step, or beyond its end. */
static double likely_value(const Samples *drive, double share) {
    return drive->start + share * (drive->end - drive->start - drive->sag * (1 - share));
}

/* Takes in a drive's next sample. A change that the earlier ones have not led up to is a jump at the step's end. */
static void take_sample(Samples *samples, const History *history, double held, double next, double dt, double span) {
    const double weight = fmin(1, dt / span); /* what fades does so by the host's own steps */
    const double slope = (next - held) / dt, before = samples->slope;
    const double expected = fmax(samples->smooth_slope, slope * before > 0 ? fabs(before) : 0);
    const bool first = history->has_start && history->count == 1, smooth = first || fabs(slope) <= 4 * expected;
    const double curvature = first ? 0 : 2 * (slope - before) / (dt + history->last_dt);
    /* A corner bends only once, and stays a corner. */
    const double lasting = curvature * samples->curvature > 0 ? fmin(fabs(curvature), 3 * fabs(samples->curvature)) : 0;
    samples->start = held;
    samples->end = smooth ? next : held;
    samples->sag = smooth ? copysign(0.5 * lasting * dt * dt, curvature) : 0;
    samples->curvature = curvature;
    samples->slope = slope;
    samples->smooth_slope = fmax(smooth ? fabs(slope) : 0, (1 - 0.5 * weight) * samples->smooth_slope);
    samples->peak = fmax(fmax(fabs(held), fabs(next)), (1 - 0.01 * weight) * samples->peak);
    const bool bent = slope != 0 && before != 0 && fabs(curvature) * span * span > SHARP_BEND * samples->peak;
    samples->bent_steps = fmax(0, samples->bent_steps + weight * (bent ? 1 : -0.5));
    const bool corner = !first && lasting < 0.3 * fabs(curvature);
    const double sharpness = corner ? fabs(slope - before) / (HARMLESS_CORNER * samples->peak) : 0;
    samples->sharpness = fmax(sharpness, (1 - 0.005 * weight) * samples->sharpness);
}

/* `cut_short` says that the FMU had shortened the step, and `own` that it ended where the host wanted all the same. */
static void take_jump(Jumps *jumps, double time, bool cut_short, bool own) {
    if (time - jumps->time < 0.02 * jumps->gaps[0]) return; /* an edge that takes several steps */
    jumps->gaps[1] = jumps->count ? jumps->gaps[0] : time - jumps->time;
    jumps->gaps[0] = time - jumps->time;
    jumps->time = time;
    jumps->count++;
    if (cut_short) jumps->on_own_steps = own ? jumps->on_own_steps + 1 : 0;
}

/* A drive that is sampled about once a period looks slow. So where steps are long, a time event now and then asks for
 * a sample in between, which must lie near its neighbours. */
static void check_spot(SpotCheck *spot, Samples drives[], const double values[], double time, double span) {
    if (spot->taken) {
        bool missed = false;
        for (size_t k = 0; k < DRIVE_WIDTH; k++) {
            const double before = drives[k].before_spot, value = drives[k].at_spot, margin = 0.25 * drives[k].peak;
            missed |= value > fmax(before, values[k]) + margin || value < fmin(before, values[k]) - margin;
        }
        spot->misses = fmax(0, spot->misses + (missed ? 1 : -0.25));
        spot->wait = spot->misses > 0 || spot->count < FIRST_SPOTS ? 0 : STEPS_BETWEEN_SPOTS;
        spot->asked = spot->taken = false;
    } else if (spot->asked) {
        for (size_t k = 0; k < DRIVE_WIDTH; k++) drives[k].at_spot = values[k];
        spot->taken = fabs(time - spot->time) < 1e-3 * span;
        spot->asked = spot->taken || time < spot->time;
        if (!spot->asked) spot->wait = STEPS_BETWEEN_SPOTS; /* the host ignores time events */
        return;
    }
    if (spot->wait) {
        spot->wait--;
    } else if (span > LONG_STEP * TYPICAL_PERIOD) {
        for (size_t k = 0; k < DRIVE_WIDTH; k++) drives[k].before_spot = values[k];
        spot->time = time + span * (0.3 + 0.4 * fmod(GOLDEN_RATIO * ++spot->count, 1));
        spot->asked = true;
    }
}

static bool is_at(double time, double event) { return fabs(time - event) < 1e-7 * TYPICAL_PERIOD + 1e-9 * fabs(time); }

/* Notes the end of a step, which is the host's own unless the FMU has asked for it. */
static void take_step_end(Pace *pace, double time, bool asked) {
    if (asked) {
        pace->span = fmax(pace->span, time - pace->own_time);
        return;
    }
    pace->earlier_span = pace->span;
    pace->span = time - pace->own_time;
    pace->own_time = time;
    pace->has_own_step = true;
}

/* Notes the samples of a step that the solver took blindly. */
static bool take_samples(Instance *m, const Accepted *from) {
    History *history = &m->history;
    const double *const values = m->rows.u + DRIVE_COLUMN, dt = m->time - from->time;
    Samples drives[DRIVE_WIDTH];
    SpotCheck spot = history->spot;
    Pace pace = history->pace;
    pace.own_time = fmin(pace.own_time, from->time); /* the host may have gone back */
    const bool paced = is_at(m->time, pace.limit), asked = paced || (spot.asked && is_at(m->time, spot.time));
    take_step_end(&pace, m->time, asked);
    bool lost = false;
    for (size_t k = 0; k < DRIVE_WIDTH; k++) {
        drives[k] = history->drives[k];
        take_sample(&drives[k], history, m->feeding.u[DRIVE_COLUMN + k], values[k], dt, pace.span);
        const bool jumped = fabs(values[k] - drives[k].end) > 0.05 * drives[k].peak;
        const bool as_steep = drives[k].jumps.count && fabs(drives[k].slope) * pace.span > drives[k].peak;
        if (jumped || as_steep) take_jump(&drives[k].jumps, m->time, dt < 0.5 * pace.span, !asked);
        lost |= drives[k].bent_steps >= MOST_BENT_STEPS;
    }
    if (!paced) check_spot(&spot, drives, values, m->time, pace.span);
    if (lost || spot.misses > 1) {
        return refuse(&m->logger, "the steps before the time %g are too long to follow the drive: renew it at "
                      "least 20 times a period, with a shorter step or output interval", m->time);
    }
    memcpy(history->drives, drives, sizeof drives);
    history->spot = spot;
    history->pace = pace;
    history->last_dt = dt;
    return true;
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
    history->pace.blind = m->feeding.held || is_euler_step(m, from);
    if (!history->pace.blind) {
        take_step_end(&history->pace, m->time, false);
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
