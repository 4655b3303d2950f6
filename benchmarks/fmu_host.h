/* A plain C importer of FMI 2 or FMI 3 (-DFMI=2 or 3), for the timings and the tests. Any error ends the program. */

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

#ifdef _WIN32
#include <windows.h>
#define open_library(path) ((void *)LoadLibraryA(path))
#define find_function(library, name) ((void *)GetProcAddress(library, name))
#define close_library(library) FreeLibrary(library)
#else
#include <dlfcn.h>
#define open_library(path) dlopen(path, RTLD_NOW | RTLD_LOCAL)
#define find_function dlsym
#define close_library dlclose
#endif

#if FMI == 2
#include "fmi2FunctionTypes.h"
#define FUNCTIONS(each)                                                                                      \
    each(fmi2Instantiate) each(fmi2SetupExperiment) each(fmi2EnterInitializationMode)                        \
    each(fmi2ExitInitializationMode) each(fmi2EnterContinuousTimeMode) each(fmi2SetReal) each(fmi2GetReal)   \
    each(fmi2DoStep) each(fmi2GetContinuousStates) each(fmi2SetContinuousStates) each(fmi2GetDerivatives)    \
    each(fmi2SetTime) each(fmi2CompletedIntegratorStep) each(fmi2Terminate) each(fmi2FreeInstance)
#define COMMON(name) fmi2##name
#else
#include "fmi3FunctionTypes.h"
#define FUNCTIONS(each)                                                                                          \
    each(fmi3InstantiateCoSimulation) each(fmi3InstantiateModelExchange) each(fmi3EnterInitializationMode)       \
    each(fmi3ExitInitializationMode) each(fmi3EnterContinuousTimeMode) each(fmi3SetFloat64) each(fmi3GetFloat64) \
    each(fmi3DoStep) each(fmi3GetContinuousStates) each(fmi3SetContinuousStates)                                 \
    each(fmi3GetContinuousStateDerivatives) each(fmi3SetTime) each(fmi3CompletedIntegratorStep)                  \
    each(fmi3Terminate) each(fmi3FreeInstance)
#define COMMON(name) fmi3##name
#endif

#define require(condition) ((condition) ? (void)0 : (fprintf(stderr, "failed: %s\n", #condition), exit(1)))
#define call(fmu, function, ...) require((fmu)->function(__VA_ARGS__) == 0)

typedef struct {
    const char *path, *token, *resources;
    void *library;
#define DECLARE(name) name##TYPE *name;
    FUNCTIONS(DECLARE)
} Fmu;

/* A co-simulation binary may lack the functions of Model Exchange. */
static void load(Fmu *fmu) {
    require(fmu->library = open_library(fmu->path));
#define FIND(name) fmu->name = (name##TYPE *)find_function(fmu->library, #name);
    FUNCTIONS(FIND)
}

#if FMI == 2

static void log_message(void *environment, const char *name, fmi2Status status, const char *category,
                        const char *message, ...) {
    fprintf(stderr, "%s\n", message);
}

static void *instantiate(const Fmu *fmu, bool exchange) {
    static const fmi2CallbackFunctions callbacks = {log_message, calloc, free, NULL, NULL};
    const fmi2Type type = exchange ? fmi2ModelExchange : fmi2CoSimulation;
    void *c = fmu->fmi2Instantiate("core", type, fmu->token, fmu->resources, &callbacks, false, true);
    require(c);
    call(fmu, fmi2SetupExperiment, c, false, 0, 0, false, 0);
    call(fmu, fmi2EnterInitializationMode, c);
    return c;
}

#define set_values(fmu, c, reference, values, count) call(fmu, fmi2SetReal, c, &(reference), 1, values)
#define get_values(fmu, c, reference, values, count) call(fmu, fmi2GetReal, c, &(reference), 1, values)
#define get_rates(fmu, c, rates, count) call(fmu, fmi2GetDerivatives, c, rates, count)

static inline void do_step(const Fmu *fmu, void *c, double time, double dt) { call(fmu, fmi2DoStep, c, time, dt, true); }

#else

static void log_message(void *environment, fmi3Status status, const char *category, const char *message) {
    fprintf(stderr, "%s\n", message);
}

static void *instantiate(const Fmu *fmu, bool exchange) {
    void *c = exchange ? fmu->fmi3InstantiateModelExchange("core", fmu->token, fmu->resources, false, true, NULL,
                                                           log_message)
                       : fmu->fmi3InstantiateCoSimulation("core", fmu->token, fmu->resources, false, true, false,
                                                          false, NULL, 0, NULL, log_message, NULL);
    require(c);
    call(fmu, fmi3EnterInitializationMode, c, false, 0, 0, false, 0);
    return c;
}

#define set_values(fmu, c, reference, values, count) call(fmu, fmi3SetFloat64, c, &(reference), 1, values, count)
#define get_values(fmu, c, reference, values, count) call(fmu, fmi3GetFloat64, c, &(reference), 1, values, count)
#define get_rates(fmu, c, rates, count) call(fmu, fmi3GetContinuousStateDerivatives, c, rates, count)

static inline void do_step(const Fmu *fmu, void *c, double time, double dt) {
    bool event, stop, early;
    call(fmu, fmi3DoStep, c, time, dt, true, &event, &stop, &early, &time);
}

#endif

static void *start(const Fmu *fmu, bool exchange) {
    void *c = instantiate(fmu, exchange);
    call(fmu, COMMON(ExitInitializationMode), c);
    if (exchange) call(fmu, COMMON(EnterContinuousTimeMode), c);
    return c;
}

static void finish(const Fmu *fmu, void *c) {
    call(fmu, COMMON(Terminate), c);
    fmu->COMMON(FreeInstance)(c);
}

/* A file of raw doubles. */
static double *read_values(const char *path, size_t *count) {
    FILE *file = fopen(path, "rb");
    require(file && fseek(file, 0, SEEK_END) == 0);
    *count = (size_t)ftell(file) / sizeof(double);
    rewind(file);
    double *values = malloc(*count * sizeof *values);
    require(values && fread(values, sizeof *values, *count, file) == *count);
    fclose(file);
    return values;
}
