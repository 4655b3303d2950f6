/* Model Exchange. The memory moves only when a step is completed, so no trial can leave a trace. */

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
    if (m->phase == UNMOVED && !accept_trial(m)) return false;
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
        if (!isfinite(states[k])) return refuse_value(m, "a continuous state", states[k]);
    }
    /* The standard has the FMU alone compute the initial states, but importers hand them back early. */
    if (m->phase == INITIALISING) return true;
    m->stale |= memcmp(m->states, states, n * sizeof *states) != 0;
    memcpy(m->states, states, n * sizeof *states);
    m->phase = INTEGRATING;
    return true;
}

static bool get_states(Instance *m, double states[], size_t n) {
    if (!check_states(m, states, n, "get continuous states") || (m->phase < INTEGRATING && !refresh(m))) return false;
    for (size_t k = 0; k < n; k++) states[k] = m->states[k];
    return true;
}

static bool get_rates(Instance *m, double rates[], size_t n) {
    if (!check_states(m, rates, n, "get derivatives") || !refresh(m)) return false;
    memcpy(rates, m->rows.rates + S_WIDTH, STATE_COUNT * sizeof(double));
    memcpy(m->feeding.rates, rates, STATE_COUNT * sizeof(double));
    m->feeding.time = m->time;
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

/* Event mode and continuous-time mode differ in name alone. */
static bool acknowledge(const Instance *m, const char *action) { return exchanging(m, EXCHANGING, action); }

/* Renewing held inputs makes a jump that the solver has not seen: it fails or lags unless an event restarts it. */
static bool complete_step(Instance *m, bool *restart) {
    if (!acknowledge(m, "complete a step") || !refresh(m) || !review_step(m) || !accept_trial(m)) return false;
    if (!watch_step(m)) return false;
    plan_next_step(m);
    const bool renewed = m->feeding.held && memcmp(m->feeding.u, m->rows.u, sizeof m->feeding.u) != 0;
    const double next = next_event_time(m);
    *restart = renewed || m->history.corrected || (isfinite(next) && next != m->history.host.announced);
    return true;
}

static bool handle_event(Instance *m, bool *states_changed, bool *has_next_event, double *next_event) {
    if (!acknowledge(m, "update discrete states")) return false;
    *states_changed = hand_over_states(m);
    const Accepted *last = m->history.count ? &m->history.records[m->history.count - 1] : NULL;
    const bool news = last && last->time == m->time && (m->phase == UNMOVED || !same_inputs(last, m->rows.u));
    if (news) plan_next_step(m);
    const double next = next_event_time(m);
    *has_next_event = isfinite(next);
    *next_event = m->history.host.announced = *has_next_event ? next : 0;
    return true;
}

static bool terminate(Instance *m) {
    enum { MANY_STEPS = 32 }; /* of a run too short or too small to show a reversal */
    if (!move_phase(m, RUNNING, TERMINATED, "terminate")) return false;
    if (!check_no_peak_is_missed(m)) return false;
    return m->history.count > 1 || m->excursion.advances < MANY_STEPS || refuse_uncompleted(m);
}
