/* What can be told of a drive from its samples, where a host's solver sees it only once a step: its likely course, its
 * corners and its jumps. Samples that lie too far apart to tell that are an error.
 */

enum { MOST_BENT_STEPS = 8, FIRST_SPOTS = 3, STEPS_BETWEEN_SPOTS = 24 };

/* A sine's second differences pass this share of its peak at under 18 samples a period. */
#define SHARP_BEND 0.12
/* As a share of the model's typical period. */
#define LONG_STEP 0.07
/* A change of slope, times the step, as a share of the peak. It cuts at most a quarter of that off a corner. */
#define HARMLESS_CORNER 0.01
#define GOLDEN_RATIO 1.618034

static bool is_voltage(size_t drive) {
    bool linked = false;
    for (size_t k = 0; k != LINKED_COUNT; k++) linked |= LINKED_WINDINGS[k] == drive;
    return linked;
}

/* A drive at this share of the last step, or beyond its end. */
static double likely_value(const Samples *drive, double share) {
    return drive->start + share * (drive->end - drive->start - drive->sag * (1 - share));
}

/* Takes in a drive's next sample. `span` is the host's own step, by which the older samples fade. */
static void take_sample(Samples *samples, const History *history, double held, double next, double dt, double span) {
    const bool first = history->has_start && history->count == 1;
    const double weight = fmin(1, dt / span), slope = (next - held) / dt, last_slope = samples->slope;
    const double curvature = first ? 0 : 2 * (slope - last_slope) / (dt + history->last_dt);

    /* A change that the earlier ones have not led up to is a jump at the step's end. */
    const double expected_slope = fmax(samples->smooth_slope, slope * last_slope > 0 ? fabs(last_slope) : 0);
    const bool smooth = first || fabs(slope) <= 4 * expected_slope;
    /* A corner bends only once, so only a curvature that lasts makes the course sag. */
    const double lasting = curvature * samples->curvature > 0 ? fmin(fabs(curvature), 3 * fabs(samples->curvature)) : 0;
    samples->start = held;
    samples->end = smooth ? next : held;
    samples->sag = smooth ? copysign(0.5 * lasting * dt * dt, curvature) : 0;
    samples->curvature = curvature;
    samples->slope = slope;
    samples->own_change += next - held;
    samples->smooth_slope = fmax(smooth ? fabs(slope) : 0, (1 - 0.5 * weight) * samples->smooth_slope);
    samples->peak = fmax(fmax(fabs(held), fabs(next)), (1 - 0.01 * weight) * samples->peak);

    const bool corner = lasting < 0.3 * fabs(curvature) && samples->peak > 0;
    const double sharpness = corner ? fabs(slope - last_slope) / (HARMLESS_CORNER * samples->peak) : 0;
    samples->sharpness = fmax(sharpness, (1 - 0.005 * weight) * samples->sharpness);
}

/* Judges the drive by the host's own samples. Those in between may show a ripple, which does no harm. */
static void take_own_step(Samples *samples, double span) {
    const double slope = samples->own_change / span, bend = fabs(slope - samples->own_slope) * span;
    const bool bent = slope != 0 && samples->own_slope != 0 && bend > SHARP_BEND * samples->peak;
    samples->bent_steps = fmax(0, samples->bent_steps + (bent ? 1 : -0.5));
    samples->own_slope = slope;
    samples->own_change = 0;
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
static void take_step_end(HostSteps *host, double time, bool asked) {
    if (asked) {
        host->span = fmax(host->span, time - host->own_time);
        return;
    }
    host->earlier_span = host->span;
    host->span = time - host->own_time;
    host->own_time = time;
    host->has_own_step = true;
}

/* Notes the samples of a step that the solver took blindly. */
static bool take_samples(Instance *m, const Accepted *from) {
    History *history = &m->history;
    const double *const values = m->rows.u + DRIVE_COLUMN, dt = m->time - from->time;
    Samples drives[DRIVE_WIDTH];
    SpotCheck spot = history->spot;
    HostSteps host = history->host;
    host.own_time = fmin(host.own_time, from->time); /* the host may have gone back */
    const bool at_limit = is_at(m->time, host.limit);
    const bool asked = at_limit || (spot.asked && is_at(m->time, spot.time));
    take_step_end(&host, m->time, asked);
    bool lost = false;
    for (size_t k = 0; k < DRIVE_WIDTH; k++) {
        drives[k] = history->drives[k];
        take_sample(&drives[k], history, m->feeding.u[DRIVE_COLUMN + k], values[k], dt, host.span);
        const bool jumped = fabs(values[k] - drives[k].end) > 0.05 * drives[k].peak;
        const bool as_steep = drives[k].jumps.count && fabs(drives[k].slope) * host.span > drives[k].peak;
        if (jumped || as_steep) take_jump(&drives[k].jumps, m->time, dt < 0.5 * host.span, !asked);
        if (!asked) take_own_step(&drives[k], host.span);
        lost |= drives[k].bent_steps >= MOST_BENT_STEPS;
    }
    if (!at_limit) check_spot(&spot, drives, values, m->time, host.span);
    if (lost || spot.misses > 1) {
        return refuse(&m->logger, "the steps before the time %g are too long to follow the drive: renew it at "
                      "least 20 times a period, with a shorter step or output interval", m->time);
    }
    memcpy(history->drives, drives, sizeof drives);
    history->spot = spot;
    history->host = host;
    history->last_dt = dt;
    return true;
}
