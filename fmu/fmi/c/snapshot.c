/* Saved states. Serialised, one is its own bytes and a checksum: the same on every little-endian platform. */

typedef struct {
    uint64_t fingerprint; /* of the model, its drive and its batch size */
    uint32_t exchange, phase;
    double time, inputs_since;
    double u[U_COUNT], s[S_COUNT];
} Snapshot;

#define SERIALISED_SIZE (sizeof(Snapshot) + sizeof(uint64_t))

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
    Snapshot *saved = malloc(sizeof *saved);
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
    memcpy(m->rows.u, saved->u, sizeof saved->u);
    memcpy(m->rows.s, saved->s, sizeof saved->s);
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
    *size = SERIALISED_SIZE;
    return true;
}

static bool refuse_size(const Instance *m, size_t size) {
    return refuse(&m->logger, "a serialised state of this FMU has %lu bytes, not %lu", (unsigned long)SERIALISED_SIZE,
                  (unsigned long)size);
}

static bool serialise(const Instance *m, const Snapshot *saved, unsigned char *bytes, size_t size) {
    if (!check_snapshot(m, saved) || !given(m, bytes)) return false;
    if (size < SERIALISED_SIZE) return refuse_size(m, size);
    memcpy(bytes, saved, sizeof *saved);
    const uint64_t sum = checksum(bytes, sizeof *saved);
    memcpy(bytes + sizeof *saved, &sum, sizeof sum);
    return true;
}

/* A checksum does not stop a writer that renews it. The graphs check the values, but the phase steers this code. */
static bool has_valid_phase(const Snapshot *saved) {
    const uint32_t phases = STARTING | TERMINATED | (saved->exchange ? EXCHANGING : STEPPING);
    return (saved->phase & phases) && !(saved->phase & (saved->phase - 1));
}

static bool deserialise(const Instance *m, const unsigned char *bytes, size_t size, void **handle) {
    if (!given(m, bytes) || !given(m, handle)) return false;
    if (size != SERIALISED_SIZE) return refuse_size(m, size);
    Snapshot *saved = new_snapshot(m);
    if (!saved) return false;
    uint64_t sum;
    memcpy(saved, bytes, sizeof *saved);
    memcpy(&sum, bytes + sizeof *saved, sizeof sum);
    const bool whole = sum == checksum(bytes, sizeof *saved) && has_valid_phase(saved);
    if (whole ? check_snapshot(m, saved) : refuse(&m->logger, "the serialised state is damaged")) {
        *handle = saved;
        return true;
    }
    free(saved);
    return false;
}
