/* Times an FMU from C.
 *
 *     fmu_speed LIBRARY TOKEN RESOURCES DRIVE_REFERENCE RESPONSE_REFERENCE ROWS_FILE CORES STATES DT SECONDS
 *
 * A row holds the drive of each core, then the continuous states. With no states it is one co-simulation step: set,
 * step, get. With them it is one step of Model Exchange: set time, drive and states, get derivatives and response,
 * complete it.
 * Prints, in seconds: loading and instantiating, the best mean over the rows, and the 99.9th percentile of one row.
 */

#include <time.h>

#include "fmu_host.h"

enum { SINGLE_TIMINGS = 200000 };

static Fmu fmu;
static void *core;
static unsigned drive, response;
static size_t cores, states;
static double dt, simulated, *result;

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + 1e-9 * time.tv_nsec;
}

static inline void advance(const double *row) {
    if (states) call(&fmu, COMMON(SetTime), core, simulated += dt);
    set_values(&fmu, core, drive, row, cores);
    if (states) {
        call(&fmu, COMMON(SetContinuousStates), core, row + cores, states);
        get_rates(&fmu, core, result, states);
        call(&fmu, COMMON(CompletedIntegratorStep), core, true, &(COMMON(Boolean)){0}, &(COMMON(Boolean)){0});
    } else {
        do_step(&fmu, core, simulated, dt);
        simulated += dt;
    }
    get_values(&fmu, core, response, result, cores);
}

static int ascending(const void *a, const void *b) { return (*(double *)a > *(double *)b) - (*(double *)a < *(double *)b); }

int main(int argc, char **argv) {
    require(argc == 11);
    fmu = (Fmu){.path = argv[1], .token = argv[2], .resources = argv[3]};
    drive = atoi(argv[4]), response = atoi(argv[5]), cores = atoi(argv[7]), states = atoi(argv[8]), dt = atof(argv[9]);
    const double seconds = atof(argv[10]);
    size_t rows, width = cores + states;
    const double *table = read_values(argv[6], &rows);
    rows /= width;
    result = malloc(width * sizeof *result);

    const double began = now();
    load(&fmu);
    core = start(&fmu, states > 0);
    const double starting = now() - began;

    double best = 1e9, end = now() + seconds;
    for (double from = now(); from < end; from = now()) {
        for (size_t k = 0; k < rows; k++) advance(table + k * width);
        const double mean = (now() - from) / rows;
        if (mean < best) best = mean;
    }

    static double each[SINGLE_TIMINGS];
    size_t count = 0;
    end = now() + seconds;
    for (double from = now(); count < SINGLE_TIMINGS && from < end; from += each[count++]) {
        advance(table + count % rows * width);
        each[count] = now() - from;
    }
    qsort(each, count, sizeof *each, ascending);
    printf("%g %g %g\n", starting, best, each[count * 999 / 1000]);
    finish(&fmu, core);
    return 0;
}
