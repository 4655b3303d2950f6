/* Directional derivatives. */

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

/* In Model Exchange: a central difference of the trial step along the seed. */
static bool differentiate_trial(Instance *m, const uint32_t unknowns[], size_t unknown_count, const uint32_t knowns[],
                                size_t known_count, const double seed[], double result[], size_t result_count) {
    double largest, u[U_WIDTH], states[STATE_COUNT + 1];
    if (!measure_seed(m, knowns, known_count, seed, &largest)) return false;
    if (largest == 0) return true;

    const Phase phase = m->phase;
    memcpy(u, m->rows.u, sizeof u);
    memcpy(states, m->states, sizeof states);
    m->phase = INTEGRATING; /* or the start would set the states anew */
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
        memcpy(m->states, states, sizeof states);
    }
    m->phase = phase;
    for (size_t k = 0; k < result_count; k++) result[k] *= largest / (2 * DIFFERENCE_STEP);
    return fine;
}

/* Adds the output `slope` times the seed, core by core. */
static void add_slope(const Instance *m, size_t rows, size_t columns, const double seed[], double result[]) {
    for (size_t core = 0; core < BATCH; core++, seed += columns) {
        const double *slope = m->rows.s + core * S_WIDTH + SLOPE_COLUMN;
        for (size_t row = 0; row < rows; row++, result++) {
            for (size_t column = 0; column < columns; column++) *result += *slope++ * seed[column];
        }
    }
}

/* In co-simulation: how the last step's response depends on its drive. No other output reacts before the next step. */
static bool differentiate_step(Instance *m, const uint32_t unknowns[], size_t unknown_count, const uint32_t knowns[],
                               size_t known_count, const double seed[], double result[]) {
    for (size_t k = 0; k < known_count; seed += value_count(&VARIABLES[knowns[k++]])) {
        const Variable *known = &VARIABLES[knowns[k]];
        if (known->kind != KIND_INPUT) {
            return refuse(&m->logger, "cannot differentiate by %s: it is not an input", known->name);
        }
        for (size_t j = 0; j < value_count(known); j++) {
            if (!isfinite(seed[j])) return refuse(&m->logger, "the seed of %s must be finite", known->name);
        }
        const size_t column = known->column - DRIVE_COLUMN;
        double *sum = result;
        for (size_t j = 0; j < unknown_count && column < DRIVE_WIDTH; sum += value_count(&VARIABLES[unknowns[j++]])) {
            const Variable *unknown = &VARIABLES[unknowns[j]];
            const size_t row = unknown->column - RESPONSE_COLUMN;
            if (unknown->kind != KIND_OUTPUT || row >= RESPONSE_WIDTH) continue;
            if (known->width == DRIVE_WIDTH && unknown->width == RESPONSE_WIDTH) {
                add_slope(m, RESPONSE_WIDTH, DRIVE_WIDTH, seed, sum);
            } else { /* single elements, in FMI 2 */
                *sum += m->rows.s[SLOPE_COLUMN + row * DRIVE_WIDTH + column] * *seed;
            }
        }
    }
    return true;
}

static bool directional_derivative(Instance *m, const uint32_t unknowns[], size_t unknown_count,
                                   const uint32_t knowns[], size_t known_count, const double seed[], size_t seed_count,
                                   double result[], size_t result_count) {
    if (!in_phase(m, INITIALISING | RUNNING | TERMINATED, "get directional derivatives") ||
        !check_references(m, unknowns, unknown_count, result, result_count) ||
        !check_references(m, knowns, known_count, seed, seed_count) || (m->phase < INTEGRATING && !refresh(m))) {
        return false;
    }
    for (size_t k = 0; k < result_count; k++) result[k] = 0;
    if (!m->exchange) return differentiate_step(m, unknowns, unknown_count, knowns, known_count, seed, result);
    return differentiate_trial(m, unknowns, unknown_count, knowns, known_count, seed, result, result_count);
}
