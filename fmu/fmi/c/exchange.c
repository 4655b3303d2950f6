/* Model Exchange. All memory is in the continuous states, which the host owns, so no trial can leave a trace. */

static bool exchanging(const Instance *m, unsigned phases, const char *action) {
    if (m && !m->exchange) return refuse(&m->logger, "cannot %s in co-simulation", action);
    return in_phase(m, phases, action);
}

static inline bool check_states(const Instance *m, const double values[], size_t n, const char *action) {
    if (!exchanging(m, STARTING | RUNNING | TERMINATED, action)) return false;
    if (n == STATE_COUNT) return given(m, values);
    return refuse(&m->logger, "there are %d continuous states, not %lu", STATE_COUNT, (unsigned long)n);
}

static bool set_time(Instance *m, double time) {
    if (!exchanging(m, STARTING | RUNNING, "set the time") || !finite_time(m, time)) return false;
    if (time == m->time) return true;
    if (m->phase == UNMOVED) m->phase = INTEGRATING;
    m->feeding.fresh |= (m->phase & STARTING) != 0;
    m->time = time;
    m->stale = true;
    return true;
}

static bool set_states(Instance *m, const double states[], size_t n) {
    const char *action = "set continuous states";
    if (!check_states(m, states, n, action) || !in_phase(m, INITIALISING | RUNNING, action)) return false;
    for (size_t k = 0; k < n; k++) {
        if (!isfinite(states[k])) {
            return refuse(&m->logger, "continuous state %lu must be finite, not %g", (unsigned long)k + 1, states[k]);
        }
    }
    /* The standard has the FMU alone compute the initial states, but importers hand them back early. */
    if (m->phase == INITIALISING) return true;
    for (size_t k = 0; k < n; k++) m->rows.s[STATE_COLUMNS[k]] = states[k];
    m->phase = INTEGRATING;
    m->stale = true;
    return true;
}

static bool get_states(Instance *m, double states[], size_t n) {
    if (!check_states(m, states, n, "get continuous states") || ((m->phase & STARTING) && !refresh(m))) return false;
    for (size_t k = 0; k < n; k++) states[k] = m->rows.s[STATE_COLUMNS[k]];
    return true;
}

static bool get_rates(Instance *m, double rates[], size_t n) {
    if (!check_states(m, rates, n, "get derivatives") || !refresh(m)) return false;
    memcpy(rates, m->rows.rates + S_WIDTH, STATE_COUNT * sizeof(double));
    m->feeding.held = m->time != m->feeding.since;
    memcpy(m->feeding.u, m->rows.u, sizeof m->feeding.u);
    return true;
}

static bool get_nominals(const Instance *m, double nominals[], size_t n) {
    if (!check_states(m, nominals, n, "get nominal values")) return false;
    memcpy(nominals, STATE_NOMINALS, STATE_COUNT * sizeof(double));
    return true;
}

static bool get_event_indicators(const Instance *m, size_t n) {
    return exchanging(m, STARTING | RUNNING | TERMINATED, "get event indicators") &&
           (n == 0 || unsupported(m, "event indicators"));
}

/* No event changes the model, so event mode and continuous-time mode differ in name alone. */
static bool acknowledge(const Instance *m, const char *action) { return exchanging(m, EXCHANGING, action); }

/* Renewing held inputs makes a jump that the solver has not seen: it fails or lags unless an event restarts it. */
static bool complete_step(const Instance *m, bool *restart) {
    if (!acknowledge(m, "complete a step")) return false;
    *restart = m->feeding.held && memcmp(m->feeding.u, m->rows.u, sizeof m->feeding.u) != 0;
    return true;
}

/* The largest entry of the seed, each relative to the size of its variable. */
static bool measure_seed(Instance *m, const uint32_t knowns[], size_t n, const double seed[], double *largest) {
    *largest = 0;
    for (size_t k = 0; k < n; k++) {
        const Variable *variable = &VARIABLES[knowns[k]];
        if (variable->kind != KIND_INPUT && variable->kind != KIND_STATE) {
            return refuse(&m->logger, "cannot differentiate by %s: it is not an input or a state", variable->name);
        }
        for (size_t j = 0; j < variable->width; j++, seed++) {
            const double relative = fabs(*seed) / fmax(variable->nominal, fabs(address(m, variable)[j]));
            if (!isfinite(relative)) return refuse(&m->logger, "the seed of %s must be finite", variable->name);
            *largest = fmax(*largest, relative);
        }
    }
    return true;
}

/* A central difference of the rates graph along the seed. */
static bool directional_derivative(Instance *m, const uint32_t unknowns[], size_t unknown_count,
                                   const uint32_t knowns[], size_t known_count, const double seed[], size_t seed_count,
                                   double result[], size_t result_count) {
    double largest, u[U_WIDTH];
    if (!exchanging(m, INITIALISING | RUNNING | TERMINATED, "get directional derivatives") ||
        !check_references(m, unknowns, unknown_count, result, result_count) ||
        !check_references(m, knowns, known_count, seed, seed_count) || ((m->phase & STARTING) && !refresh(m)) ||
        !measure_seed(m, knowns, known_count, seed, &largest)) {
        return false;
    }
    for (size_t k = 0; k < result_count; k++) result[k] = 0;
    if (largest == 0) return true;

    memcpy(u, m->rows.u, sizeof u);
    memcpy(m->rows.next, m->rows.s, S_WIDTH * sizeof(double));
    m->stale = true;
    bool fine = true;
    for (int side = -1; fine && side <= 1; side += 2) {
        const double *direction = seed;
        for (size_t k = 0; k < known_count; k++) {
            const Variable *variable = &VARIABLES[knowns[k]];
            for (size_t j = 0; j < variable->width; j++) {
                address(m, variable)[j] += side * DIFFERENCE_STEP * (*direction++ / largest);
            }
        }
        fine = evaluate_rates(m);
        double *sum = result;
        for (size_t k = 0; k < unknown_count; k++) {
            const Variable *variable = &VARIABLES[unknowns[k]];
            for (size_t j = 0; j < variable->width; j++) *sum++ += side * address(m, variable)[j];
        }
        memcpy(m->rows.u, u, sizeof u);
        memcpy(m->rows.s, m->rows.next, S_WIDTH * sizeof(double));
    }
    for (size_t k = 0; k < result_count; k++) result[k] *= largest / (2 * DIFFERENCE_STEP);
    return fine;
}
