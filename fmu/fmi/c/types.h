/* The types that the generated tables, the engines, the core and the two FMI faces share.
 *
 * An FMU is one translation unit, all.c, in which everything but the FMI functions is static. Several FMUs can
 * therefore be linked into one real-time program.
 */

#include <math.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* What the host sets comes first, then what the graphs compute. */
typedef enum { KIND_TIME, KIND_PARAMETER, KIND_INPUT, KIND_OUTPUT, KIND_STATE, KIND_RATE } Kind;

/* A value reference is an index into a table of these. */
typedef struct {
    const char *name;
    Kind kind;
    uint32_t column, width;
    double nominal;
} Variable;

typedef enum { GRAPH_START, GRAPH_STEP, GRAPH_RATES } Graph;

/* What the graphs read and write, with one row for each core. */
typedef struct {
    double *u;     /* dt, inputs and parameters */
    double *s;     /* the record: fault code, outputs and memory */
    double *next;  /* takes the next record, and trades places with s unless it holds a fault */
    double *rates; /* Model Exchange: outputs in the columns of a record, then the derivatives of the states */
} Rows;

/* The host's logging callback, whose type only the face knows. */
typedef struct {
    void (*callback)(void);
    void *environment;
    const char *name;
    bool off;        /* FMI 3: the host wants no calls */
    bool discarding; /* FMI 3: what is being refused has changed nothing, and another try may succeed */
} Logger;

enum { MESSAGE_SIZE = 1024 };

static void report_error(const Logger *logger, const char *message);

/* Logs an error and returns false. */
static bool refuse(const Logger *logger, const char *format, ...) {
    char message[MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    if (logger->callback && !logger->off) report_error(logger, message);
    return false;
}
