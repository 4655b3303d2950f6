/* Saved states. Serialised, one is its own bytes and a checksum: the same on every little-endian platform. */

typedef struct {
    uint64_t fingerprint; /* of the model, its drive and its batch size */
    uint32_t exchange, phase;
    double time, inputs_since;
    double u[U_COUNT], s[S_COUNT];
    double states[STATE_COUNT + 1];
    History history; /* co-simulation has none, and leaves it out of the bytes */
} Snapshot;

static size_t body_size(bool exchange) { return exchange ? sizeof(Snapshot) : offsetof(Snapshot, history); }
static size_t size_in_bytes(bool exchange) { return body_size(exchange) + sizeof(uint64_t); }

/* 64-bit FNV-1a. */
static uint64_t checksum(const unsigned char *bytes, size_t size) {
    uint64_t hash = UINT64_C(0xcbf29ce484222325);
    for (size_t k = 0; k < size; k++) hash = (hash ^ bytes[k]) * UINT64_C(0x100000001b3);
    return hash;
}

static bool check_snapshot(const Instance *m, const Snapshot *saved) {
    if (!given(m, saved)) return false;
    if (saved->fingerprint != MODEL_FINGERPRINT) return refuse(&m->logger, "the state belongs to another FMU");
    if (saved->exchange == (uint32_t)m->exchange) return true;
    return refuse(&m->logger, "a state cannot pass between Model Exchange and co-simulation");
}

static Snapshot *new_snapshot(const Instance *m) {
    Snapshot *saved = calloc(1, sizeof *saved);
    if (!saved) refuse(&m->logger, "out of memory");
    return saved;
}

/* Overwrites the state that `handle` points to, if there is one, so a rollback loop need not allocate. */
static bool save_state(Instance *m, void **handle) {
    if (!given(m, handle) || (*handle && !check_snapshot(m, *handle))) return false;
    if (!engine_fetch_record(&m->engine, &m->rows)) return false;
    Snapshot *saved = *handle ? *handle : new_snapshot(m);
    if (!saved) return false;
    saved->fingerprint = MODEL_FINGERPRINT;
    saved->exchange = m->exchange;
    saved->phase = m->phase;
    saved->time = m->time;
    saved->inputs_since = m->feeding.fresh || !m->exchange ? m->time : m->feeding.since;
    memcpy(saved->u, m->rows.u, sizeof saved->u);
    memcpy(saved->s, m->rows.s, sizeof saved->s);
    if (m->exchange) { /* its s is only the start of the last trial, and only accepted records count */
        memset(saved->s, 0, sizeof saved->s);
        memset(&saved->history, 0, sizeof saved->history);
        memcpy(&saved->history, &m->history, offsetof(History, records) + m->history.count * sizeof(Accepted));
        memcpy(saved->states, m->states, sizeof saved->states);
    }
    /* A refused step leaves its dt behind, which is no part of the state. */
    for (size_t core = 0; core < BATCH; core++) saved->u[core * U_WIDTH + DT_COLUMN] = 0;
    *handle = saved;
    return true;
}

static bool restore_state(Instance *m, const Snapshot *saved) {
    if (!check_snapshot(m, saved)) return false;
    m->phase = (Phase)saved->phase;
    m->time = saved->time;
    m->stale = true;
    m->feeding.since = saved->inputs_since;
    m->feeding.fresh = m->feeding.held = false;
    m->feeding.time = NAN;
    m->excursion = (Excursion){0};
    memcpy(m->rows.u, saved->u, sizeof saved->u);
    memcpy(m->rows.s, saved->s, sizeof saved->s);
    if (m->exchange) {
        m->history = saved->history;
        memcpy(m->states, saved->states, sizeof saved->states);
    }
    return engine_store_record(&m->engine, &m->rows);
}

static bool free_state(const Instance *m, void **handle) {
    if (!m) return false;
    if (handle) {
        free(*handle);
        *handle = NULL;
    }
    return true;
}

static bool serialised_size(const Instance *m, const Snapshot *saved, size_t *size) {
    if (!check_snapshot(m, saved) || !given(m, size)) return false;
    *size = size_in_bytes(m->exchange);
    return true;
}

static bool refuse_size(const Instance *m, size_t size) {
    return refuse(&m->logger, "a serialised state of this FMU has %lu bytes, not %lu",
                  (unsigned long)size_in_bytes(m->exchange), (unsigned long)size);
}

static bool serialise(const Instance *m, const Snapshot *saved, unsigned char *bytes, size_t size) {
    if (!check_snapshot(m, saved) || !given(m, bytes)) return false;
    const size_t body = body_size(m->exchange);
    if (size < size_in_bytes(m->exchange)) return refuse_size(m, size);
    memcpy(bytes, saved, body);
    const uint64_t sum = checksum(bytes, body);
    memcpy(bytes + body, &sum, sizeof sum);
    return true;
}

/* A checksum does not stop a writer that renews it. The graphs check the values, but these steer this code. */
static bool has_valid_phase(const Snapshot *saved) {
    const uint32_t phases = STARTING | TERMINATED | (saved->exchange ? EXCHANGING : STEPPING);
    return (saved->phase & phases) && !(saved->phase & (saved->phase - 1)) && saved->history.count <= HISTORY_SIZE;
}

static bool deserialise(const Instance *m, const unsigned char *bytes, size_t size, void **handle) {
    if (!given(m, bytes) || !given(m, handle)) return false;
    if (size != size_in_bytes(false) && size != size_in_bytes(true)) return refuse_size(m, size);
    Snapshot *saved = new_snapshot(m);
    if (!saved) return false;
    uint64_t sum;
    const size_t body = size - sizeof sum;
    memcpy(saved, bytes, body);
    memcpy(&sum, bytes + body, sizeof sum);
    const bool whole = sum == checksum(bytes, body) && body == body_size(saved->exchange) && has_valid_phase(saved);
    if (whole ? check_snapshot(m, saved) : refuse(&m->logger, "the serialised state is damaged")) {
        *handle = saved;
        return true;
    }
    free(saved);
    return false;
}
