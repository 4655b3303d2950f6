/* Getting and setting variables by value reference. An array lists core after core. */

static inline size_t value_count(const Variable *variable) {
    return variable->kind == KIND_TIME ? 1 : (size_t)BATCH * variable->width;
}

/* Checks that each reference exists, and that together they stand for `count` values. */
static inline bool check_references(const Instance *m, const uint32_t references[], size_t n, const double values[],
                                    size_t count) {
    if (!m || (n && !(given(m, references) && given(m, values)))) return false;
    size_t needed = 0;
    for (size_t k = 0; k < n; k++) {
        if (references[k] >= sizeof VARIABLES / sizeof *VARIABLES) {
            return refuse(&m->logger, "no variable has the value reference %lu", (unsigned long)references[k]);
        }
        needed += value_count(&VARIABLES[references[k]]);
    }
    return needed == count || refuse(&m->logger, "these variables have %lu values, not %lu", (unsigned long)needed,
                                     (unsigned long)count);
}

/* Where the first core keeps a variable. */
static inline double *address(Instance *m, const Variable *variable) {
    switch (variable->kind) {
        case KIND_PARAMETER:
        case KIND_INPUT: return m->rows.u + variable->column;
        case KIND_OUTPUT: return (HAS_RATES && m->exchange ? m->rows.rates : m->rows.s) + variable->column;
        case KIND_STATE: return m->states + variable->column;
        case KIND_RATE: return m->rows.rates + variable->column;
        default: return &m->time;
    }
}

/* The distance from a variable's first value to its value number k. */
static inline size_t element(const Variable *variable, size_t k) {
    if (BATCH == 1) return k;
    return k / variable->width * (variable->kind <= KIND_INPUT ? U_WIDTH : S_WIDTH) + k % variable->width;
}

static inline bool get_values(Instance *m, const uint32_t references[], size_t n, double values[], size_t count) {
    if (!check_references(m, references, n, values, count)) return false;
    for (size_t k = 0; k < n; k++) {
        const Variable *variable = &VARIABLES[references[k]];
        if (variable->kind >= KIND_OUTPUT && !refresh(m)) return false;
        const double *source = address(m, variable);
        if (value_count(variable) == 1) {
            *values++ = *source;
            continue;
        }
        for (size_t j = 0; j < value_count(variable); j++) *values++ = source[element(variable, j)];
    }
    return true;
}

static inline bool check_settable(const Instance *m, const Variable *variable) {
    unsigned phases = 0;
    if (variable->kind == KIND_INPUT) phases = STARTING | RUNNING;
    if (variable->kind == KIND_PARAMETER) phases = STARTING | UNMOVED;
    if (variable->kind == KIND_STATE) phases = EXCHANGING;
    if (m->phase & phases) return true;
    if (!phases) return refuse(&m->logger, "cannot set %s: it is not an input or a parameter", variable->name);
    return refuse(&m->logger, "cannot set %s %s", variable->name, phase_name(m->phase));
}

static inline void write_values(Instance *m, const uint32_t references[], size_t n, const double values[]) {
    bool changed = !m->exchange || m->feeding.since != m->time;
    for (size_t k = 0; k < n; k++) {
        const Variable *variable = &VARIABLES[references[k]];
        double *target = address(m, variable);
        if (value_count(variable) == 1) {
            changed |= *target != *values;
            *target = *values++;
            continue;
        }
        for (size_t j = 0; j < value_count(variable); j++) target[element(variable, j)] = *values++;
        changed = true;
    }
    /* A solver of algebraic loops sets the same values again and again. */
    if (changed) m->stale = m->feeding.fresh = true;
}

/* OpenModelica sets parameters only after initialisation, just before it asks for the first states. */
static bool start_again(Instance *m, const uint32_t references[], size_t n, const double values[]) {
    double u[U_WIDTH];
    memcpy(u, m->rows.u, sizeof u);
    write_values(m, references, n, values);
    if (accept_trial(m)) return true;
    memcpy(m->rows.u, u, sizeof u);
    return false;
}

/* Sets all of the values or none. */
static inline bool set_values(Instance *m, const uint32_t references[], size_t n, const double values[], size_t count) {
    if (!check_references(m, references, n, values, count)) return false;
    const double *value = values;
    bool parameters = false, states = false;
    for (size_t k = 0; k < n; k++) {
        const Variable *variable = &VARIABLES[references[k]];
        if (!check_settable(m, variable)) return false;
        parameters |= variable->kind == KIND_PARAMETER;
        states |= variable->kind == KIND_STATE;
        for (size_t j = 0; j < value_count(variable); j++, value++) {
            if (!isfinite(*value)) return refuse_value(m, variable->name, *value);
        }
    }
    if (parameters && m->phase == UNMOVED) return start_again(m, references, n, values);
    if (states) m->phase = INTEGRATING;
    write_values(m, references, n, values);
    return true;
}

/* Every variable is a 64-bit real, so a call for another type can only be empty. */
static bool no_values(const Instance *m, size_t n) {
    return m && (n == 0 || unsupported(m, "variables of this type: all are 64-bit reals"));
}
