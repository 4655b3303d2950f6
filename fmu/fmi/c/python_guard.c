/* Hands every call to pythonfmu's own binary, which lies in the resources. Alone, that binary crashes on an accent
 * in its path, reports a refused value as fatal, and logs errors only while debug logging is on.
 */

#include "fmi2_basics.c"
#include "resources.c"

/* Never closed: Python cannot be started twice in one process. */
static void *library;

#define REFERENCES fmi2Component c, const fmi2ValueReference references[], size_t n
#define VALUES(each, name, Value) each(name, (REFERENCES, Value values[]), (c, references, n, values))
#define INQUIRY(each, name, Value) each(name, (fmi2Component c, const fmi2StatusKind kind, Value *value), (c, kind, value))
#define FUNCTIONS(each)                                                                                               \
    each(fmi2SetupExperiment,                                                                                         \
         (fmi2Component c, fmi2Boolean exact, fmi2Real tolerance, fmi2Real start, fmi2Boolean ends, fmi2Real stop),   \
         (c, exact, tolerance, start, ends, stop))                                                                    \
    each(fmi2EnterInitializationMode, (fmi2Component c), (c))                                                         \
    each(fmi2ExitInitializationMode, (fmi2Component c), (c))                                                          \
    each(fmi2Terminate, (fmi2Component c), (c))                                                                       \
    each(fmi2Reset, (fmi2Component c), (c))                                                                           \
    each(fmi2CancelStep, (fmi2Component c), (c))                                                                      \
    each(fmi2DoStep, (fmi2Component c, fmi2Real time, fmi2Real dt, fmi2Boolean final), (c, time, dt, final))          \
    VALUES(each, fmi2GetReal, fmi2Real) VALUES(each, fmi2SetReal, const fmi2Real)                                     \
    VALUES(each, fmi2GetInteger, fmi2Integer) VALUES(each, fmi2SetInteger, const fmi2Integer)                         \
    VALUES(each, fmi2GetBoolean, fmi2Boolean) VALUES(each, fmi2SetBoolean, const fmi2Boolean)                         \
    VALUES(each, fmi2GetString, fmi2String) VALUES(each, fmi2SetString, const fmi2String)                             \
    INQUIRY(each, fmi2GetStatus, fmi2Status) INQUIRY(each, fmi2GetRealStatus, fmi2Real)                               \
    INQUIRY(each, fmi2GetIntegerStatus, fmi2Integer) INQUIRY(each, fmi2GetBooleanStatus, fmi2Boolean)                 \
    INQUIRY(each, fmi2GetStringStatus, fmi2String)                                                                    \
    each(fmi2GetFMUstate, (fmi2Component c, fmi2FMUstate *state), (c, state))                                         \
    each(fmi2SetFMUstate, (fmi2Component c, fmi2FMUstate state), (c, state))                                          \
    each(fmi2FreeFMUstate, (fmi2Component c, fmi2FMUstate *state), (c, state))                                        \
    each(fmi2SerializedFMUstateSize, (fmi2Component c, fmi2FMUstate state, size_t *size), (c, state, size))           \
    each(fmi2SerializeFMUstate, (fmi2Component c, fmi2FMUstate state, fmi2Byte bytes[], size_t size),                 \
         (c, state, bytes, size))                                                                                     \
    each(fmi2DeSerializeFMUstate, (fmi2Component c, const fmi2Byte bytes[], size_t size, fmi2FMUstate *state),        \
         (c, bytes, size, state))                                                                                     \
    each(fmi2SetRealInputDerivatives, (REFERENCES, const fmi2Integer orders[], const fmi2Real values[]),              \
         (c, references, n, orders, values))                                                                          \
    each(fmi2GetRealOutputDerivatives, (REFERENCES, const fmi2Integer orders[], fmi2Real values[]),                   \
         (c, references, n, orders, values))

#define FORWARD(name, parameters, arguments)                                                      \
    fmi2Status name parameters {                                                                  \
        if (!c) return fmi2Error;                                                                 \
        const fmi2Status status = ((fmi2Status(*) parameters)find_function(library, #name))arguments; \
        return status == fmi2Fatal ? fmi2Error : status;                                          \
    }

FUNCTIONS(FORWARD)

/* pythonfmu has no such call, so the slave gives each partial derivative as a value with a reference of its own. */
fmi2Status fmi2GetDirectionalDerivative(fmi2Component c, const fmi2ValueReference unknowns[], size_t unknown_count,
                                        const fmi2ValueReference knowns[], size_t known_count, const fmi2Real seed[],
                                        fmi2Real result[]) {
    if (!c || (unknown_count && !(unknowns && result)) || (known_count && !(knowns && seed))) return fmi2Error;
    for (size_t row = 0; row < unknown_count; row++) {
        result[row] = 0;
        for (size_t k = 0; k < known_count; k++) {
            const size_t count = sizeof VARIABLES / sizeof *VARIABLES;
            const fmi2ValueReference asked[] = {unknowns[row], knowns[k],
                                                (fmi2ValueReference)(FIRST_PARTIAL + unknowns[row] * count + knowns[k])};
            fmi2Real values[3];
            if (fmi2GetReal(c, asked, 3, values) != fmi2OK || !isfinite(seed[k])) return fmi2Error;
            result[row] += values[2] * seed[k];
        }
    }
    return fmi2OK;
}

fmi2Component fmi2Instantiate(fmi2String name, fmi2Type type, fmi2String guid, fmi2String resources,
                              const fmi2CallbackFunctions *functions, fmi2Boolean visible, fmi2Boolean logging) {
    if (!functions) return NULL;
    const Logger logger = logger_of(functions, name);
    Path path;
    if (!check_request(&logger, guid, type == fmi2ModelExchange)) return NULL;
    if (!resource_path(&logger, resources, RUNTIME_LIBRARY, &path)) return NULL;
    if (!library && !(library = open_library(&logger, &path))) {
        refuse(&logger, "this FMU runs in Python: use a Python host, or export it with the native engine");
        return NULL;
    }
    path.text[strlen(path.text) - strlen("/" RUNTIME_LIBRARY)] = '\0';
    if (strstr(path.text, "%20")) { /* pythonfmu would take it for a space, and crash */
        refuse(&logger, "a Python FMU cannot run from a path that holds %%20: unpack it elsewhere");
        return NULL;
    }
    fmi2InstantiateTYPE *instantiate = (fmi2InstantiateTYPE *)find_function(library, "fmi2Instantiate");
    return instantiate(logger.name, type, guid, path.text, functions, visible, functions->logger != NULL);
}

void fmi2FreeInstance(fmi2Component c) {
    if (c) ((fmi2FreeInstanceTYPE *)find_function(library, "fmi2FreeInstance"))(c);
}
