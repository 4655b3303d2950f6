/* The records of Model Exchange that the host's solver has accepted. Each evaluation is a trial step from one.
 *
 * Several are kept, since hosts go back in time to interpolate, to find an event, or because they reported a step as
 * complete too early. A trial starts from the last record before its own time, so it can be repeated at will.
 */

enum { HISTORY_SIZE = HAS_RATES ? 8 : 1 };

typedef struct {
    double time;
    uint32_t moves;   /* the accepted steps in a row, up to two, in which the inputs changed */
    uint32_t resting; /* they had changed smoothly, and have come to rest */
    double u[U_WIDTH], s[S_WIDTH];
} Accepted;

/* The jumps of a drive that came between two samples, not in an event. */
typedef struct {
    double time, gaps[2];         /* of the last one or the start, and the last two times between them */
    uint32_t count, on_own_steps; /* the latter: those in a row that were seen to come with the host's own steps */
} Jumps;

/* What is known of a drive that the solver sees only once a step. See samples.c. */
typedef struct {
    double start, end, sag;     /* its likely course over the last step: a parabola */
    double curvature;           /* through the last three samples */
    double before_spot, at_spot;
    double slope, smooth_slope; /* of the last step, and a fading peak that leaves out jumps */
    double peak, bent_steps;    /* both fade */
    double sharpness;           /* of its corners, as the steps a second that they need. It fades too */
    double own_change, own_slope; /* in the host's present step, and over its last */
    Jumps jumps;
} Samples;

/* A sample that the FMU asks for between two of the host's. See samples.c. */
typedef struct {
    double time;
    double misses; /* fades */
    uint32_t count, wait, asked, taken;
} SpotCheck;

/* The host's own steps, which the FMU's time events may cut into shorter ones. */
typedef struct {
    double own_time;           /* where the last one ended */
    double span, earlier_span; /* the lengths of the last two */
    double limit;              /* the next time event, if it lies ahead */
    double announced;          /* the next time event as the host knows it */
    uint32_t has_own_step;
    uint32_t blind; /* the solver did not see the inputs move in the last step */
} HostSteps;

/* The largest size of an output, and under a MEAN_RESPONSE of its rate. */
typedef struct {
    double value, rate;
} Peak;

/* See missed_peaks.c. */
typedef struct {
    Peak shown;           /* at the ends of the steps */
    Peak in_step, hidden; /* inside the last step, and inside all */
    uint64_t misses;
} Watch;

typedef struct {
    uint32_t count, has_start; /* has_start: the oldest record is the first of the run */
    uint64_t corrected;        /* the last step has new states, which the host has yet to take in an event */
    double last_dt;
    SpotCheck spot;
    HostSteps host;
    Watch watches[WATCHED_WIDTH];
    Samples drives[DRIVE_WIDTH];
    Accepted records[HISTORY_SIZE];
} History;

/* How many records lie before this time. Over less time than the margin, a chord would be rounding noise. */
static inline uint32_t records_before(const History *history, double time) {
    const double latest = time - (1e-9 * TYPICAL_PERIOD + 1e-13 * fabs(time));
    uint32_t count = history->count;
    while (count && history->records[count - 1].time >= latest) count--;
    return count;
}

static inline bool same_inputs(const Accepted *record, const double u[]) {
    for (size_t k = 0; k < U_WIDTH; k++) {
        if (k != DT_COLUMN && record->u[k] != u[k]) return false;
    }
    return true;
}

/* A drive whose rate the model needs cannot jump. If it changes in single steps and stands still in between, those are
 * samples of a smooth signal: the move from one to the next takes all the time between them, not the last step's. */
static inline bool is_held_sample(const Accepted *record, const double u[]) {
    return NEEDS_DRIVE_RATE && record->moves < 2 && !record->resting && same_inputs(record, u);
}

/* Adds a record, in place of any at its time or later. */
static void accept(History *history, double time, const double u[], const double s[]) {
    uint32_t count = records_before(history, time), moves = 0, resting = 0;
    if (count) {
        Accepted *last = &history->records[count - 1];
        history->count = count;
        if (is_held_sample(last, u)) {
            last->moves = 0;
            return;
        }
        resting = same_inputs(last, u);
        moves = resting ? 0 : last->moves ? 2 : 1;
    } else {
        history->has_start = true;
    }
    if (count == HISTORY_SIZE) {
        memmove(history->records, history->records + 1, --count * sizeof *history->records);
        history->has_start = false;
    }
    Accepted *record = &history->records[count];
    record->time = time;
    record->moves = moves;
    record->resting = resting;
    memcpy(record->u, u, sizeof record->u);
    memcpy(record->s, s, sizeof record->s);
    history->count = count + 1;
}
