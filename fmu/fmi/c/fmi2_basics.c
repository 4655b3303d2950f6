/* Versions and logging in FMI 2.0, for the core's face and for the guard of a Python FMU. */

#include "fmi2Functions.h"

/* The logger takes a printf format, in which # opens a reference to a variable. */
static void report_error(const Logger *logger, const char *message) {
    char format[2 * MESSAGE_SIZE], *end = format;
    for (; *message; message++) {
        if (*message == '%' || *message == '#') *end++ = *message;
        *end++ = *message;
    }
    *end = '\0';
    ((fmi2CallbackLogger)logger->callback)(logger->environment, logger->name, fmi2Error, "logStatusError", format);
}

static Logger logger_of(const fmi2CallbackFunctions *functions, const char *name) {
    return (Logger){(void (*)(void))functions->logger, functions->componentEnvironment, name ? name : "", false, false};
}

const char *fmi2GetTypesPlatform(void) { return fmi2TypesPlatform; }
const char *fmi2GetVersion(void) { return fmi2Version; }

/* Only errors are logged, and they always are. */
fmi2Status fmi2SetDebugLogging(fmi2Component c, fmi2Boolean on, size_t n, const fmi2String categories[]) {
    return c ? fmi2OK : fmi2Error;
}
