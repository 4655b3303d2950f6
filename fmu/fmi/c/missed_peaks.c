/* A peak that has fallen between two steps, because the host ignores the time events of time_events.c, is an error.
 *
 * Early in a run a later peak may still top it. So the error comes only after several such steps, or at the end.
 */

enum { MOST_MISSES = 4 };

/* A peak is missed if it is this many times the largest value at the end of a step. */
#define MISSED_PEAK 1.03
/* Under a MEAN_RESPONSE, how far a step should take B. One that goes twice as far is checked against its halves. */
#define WANTED_MOVE (0.03 * WATCHED_NOMINAL)
#define NEGLIGIBLE (1e-6 * WATCHED_NOMINAL)

static bool tops(double peak, double level, double factor) { return fabs(peak) > factor * fabs(level) + NEGLIGIBLE; }

static Peak higher(Peak a, Peak b) { return (Peak){fmax(a.value, b.value), fmax(a.rate, b.rate)}; }

static bool is_missed(Peak peak, Peak shown) {
    return tops(peak.value, shown.value, MISSED_PEAK) || tops(peak.rate, shown.rate, MISSED_PEAK);
}

static bool refuse_missed_peak(const Instance *m) {
    return refuse(&m->logger, "a peak has fallen between the steps before the time %g: follow the FMU's time events, "
                  "or take shorter steps", m->time);
}

/* Notes the outputs after this many parts of a step that is being repeated. `halfway` keeps those of its middle. */
static void watch_part(Instance *m, const Accepted *from, int done, int parts, double halfway[]) {
    for (size_t k = 0; k < WATCHED_WIDTH; k++) {
        Watch *watch = &m->history.watches[k];
        const double start = from->s[WATCHED_COLUMN + k], value = m->rows.s[WATCHED_COLUMN + k];
        watch->in_step.value = fmax(watch->in_step.value, fabs(value));
        if (2 * done == parts) halfway[k] = value;
        if (!MEAN_RESPONSE || done < parts) continue;
        const double dt = m->time - from->time, move = fabs(value - start);
        watch->shown.rate = fmax(watch->shown.rate, move / dt);
        if (move > 2 * WANTED_MOVE) {
            watch->in_step.rate = fmax(fabs(halfway[k] - start), fabs(value - halfway[k])) / (dt / 2);
        }
    }
}

/* Notes the outputs at the end of a step. */
static bool watch_step(Instance *m) {
    const bool own_step = m->history.host.own_time == m->time;
    for (size_t k = 0; k < WATCHED_WIDTH; k++) {
        Watch *watch = &m->history.watches[k];
        watch->shown.value = fmax(watch->shown.value, fabs(m->rows.rates[WATCHED_COLUMN + k]));
        watch->hidden = higher(watch->hidden, watch->in_step);
        if (!is_missed(watch->hidden, watch->shown)) watch->misses = 0;
        else if (own_step && is_missed(watch->in_step, watch->shown)) watch->misses++;
        watch->in_step = (Peak){0};
        if (watch->misses >= MOST_MISSES) return refuse_missed_peak(m);
    }
    return true;
}

static bool check_no_peak_is_missed(const Instance *m) {
    for (size_t k = 0; k < WATCHED_WIDTH; k++) {
        const Watch *watch = &m->history.watches[k];
        if (is_missed(watch->hidden, watch->shown)) return refuse_missed_peak(m);
    }
    return true;
}
