/* A host that gets everything wrong, linked with an FMU's sources under the sanitizers.
 *
 * The command line defines FMI, TOKEN and the value references INPUT, OUTPUT and PARAMETER. `refused` demands an
 * error status and a message with the given words, `discarded` is the same for what FMI 3 lets a host try again,
 * and `fine` demands success and silence.
 */

#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int __sanitizer_install_malloc_and_free_hooks(void (*)(const volatile void *, size_t), void (*)(const volatile void *));

static char logged[2048];
static long allocations;

#if FMI == 2

#include "fmi2Functions.h"
#define F(name) fmi2##name
#define STATE(verb) fmi2##verb##FMUstate
#define deserialise fmi2DeSerializeFMUstate
#define state_size fmi2SerializedFMUstateSize
#define get_rates fmi2GetDerivatives
#define get fmi2GetReal
#define set fmi2SetReal
#define enter fmi2EnterInitializationMode
#define step(c, time, dt) fmi2DoStep(c, time, dt, true)
#define derive(c, unknown, known, seed, result) fmi2GetDirectionalDerivative(c, unknown, 1, known, 1, seed, result)
#define complete(c) fmi2CompletedIntegratorStep(c, true, &(int){0}, &(int){0})
#define get_integer(c, reference) fmi2GetInteger(c, reference, 1, &(int){0})
#define Discarded fmi2Error
typedef char Byte;

static void log_message(void *environment, const char *name, fmi2Status status, const char *category,
                        const char *message, ...) {
    snprintf(logged, sizeof logged, "%s", status == fmi2Error ? message : "not an error");
}

static void *create(const char *token, bool exchange) {
    const fmi2CallbackFunctions callbacks = {log_message, NULL, NULL, NULL, NULL};
    return fmi2Instantiate("core", exchange ? fmi2ModelExchange : fmi2CoSimulation, token, NULL, &callbacks, 0, 0);
}

#else

#include "fmi3Functions.h"
#define F(name) fmi3##name
#define STATE(verb) fmi3##verb##FMUState
#define deserialise fmi3DeserializeFMUState
#define state_size fmi3SerializedFMUStateSize
#define get_rates fmi3GetContinuousStateDerivatives
#define get(c, references, n, values) fmi3GetFloat64(c, references, n, values, n)
#define set(c, references, n, values) fmi3SetFloat64(c, references, n, values, n)
#define enter(c) fmi3EnterInitializationMode(c, false, 0, 0, false, 0)
#define step(c, time, dt) fmi3DoStep(c, time, dt, true, NULL, NULL, NULL, NULL)
#define derive(c, unknown, known, seed, result) fmi3GetDirectionalDerivative(c, unknown, 1, known, 1, seed, 1, result, 1)
#define complete(c) fmi3CompletedIntegratorStep(c, true, &(bool){0}, &(bool){0})
#define get_integer(c, reference) fmi3GetInt32(c, reference, 1, &(int32_t){0}, 1)
#define Discarded fmi3Discard
typedef uint8_t Byte;

static void log_message(void *environment, fmi3Status status, const char *category, const char *message) {
    snprintf(logged, sizeof logged, "%s", status == fmi3Error || status == fmi3Discard ? message : "not an error");
}

static void *create(const char *token, bool exchange) {
    if (exchange) return fmi3InstantiateModelExchange("core", token, NULL, false, true, NULL, log_message);
    return fmi3InstantiateCoSimulation("core", token, NULL, false, true, false, false, NULL, 0, NULL, log_message, NULL);
}

#endif

static void check(bool holds, int line) {
    if (!holds) {
        printf("line %d failed; the log has \"%s\"\n", line, logged);
        exit(1);
    }
}

#define holds(condition) check(condition, __LINE__)
#define fine(call) (*logged = 0, holds((call) == F(OK) && !*logged))
#define refused(call, words) (*logged = 0, holds((call) == F(Error) && strstr(logged, words)))
#define discarded(call, words) (*logged = 0, holds((call) == Discarded && strstr(logged, words)))

static const unsigned input = INPUT, output = OUTPUT, parameter = PARAMETER, unknown = 0xFFFFFFFF;
static const double one = 1, not_a_number = NAN, infinity = INFINITY;

static void *running(bool exchange) {
    void *c = create(TOKEN, exchange);
    fine(enter(c));
    fine(F(ExitInitializationMode)(c));
    return c;
}

static Byte *serialised(void *c, size_t *size) {
    void *state = NULL;
    fine(STATE(Get)(c, &state));
    fine(state_size(c, state, size));
    Byte *bytes = malloc(*size);
    refused(STATE(Serialize)(c, state, bytes, *size - 1), "bytes");
    fine(STATE(Serialize)(c, state, bytes, *size));
    fine(STATE(Free)(c, &state));
    holds(state == NULL);
    return bytes;
}

static void calls_out_of_order(void) {
    double value;
    holds(!create("{another}", false) && strstr(logged, "another FMU") && !create(NULL, true));
    void *c = create(TOKEN, false);
    refused(step(c, 0, 1), "before initialisation");
    refused(F(ExitInitializationMode)(c), "before initialisation");
    refused(F(Terminate)(c), "before initialisation");
    fine(enter(c));
    refused(enter(c), "during initialisation");
    refused(step(c, 0, 1), "during initialisation");
    fine(F(ExitInitializationMode)(c));
    refused(F(ExitInitializationMode)(c), "after initialisation");
    refused(set(c, &parameter, 1, &one), "after initialisation");
    refused(F(SetTime)(c, 0), "co-simulation");
    refused(F(EnterEventMode)(c), "co-simulation");
    refused(get_rates(c, &value, 1), "co-simulation");
    refused(derive(c, &output, &parameter, &one, &value), "not an input");
    fine(F(Terminate)(c));
    refused(step(c, 0, 1), "after termination");
    refused(set(c, &input, 1, &one), "after termination");
    fine(get(c, &output, 1, &value));
    fine(F(Reset)(c));
    fine(enter(c));
    F(FreeInstance)(c);

    c = running(true);
    refused(step(c, 0, 1), "Model Exchange");
    F(FreeInstance)(c);
    holds(step(NULL, 0, 1) == F(Error) && get(NULL, &output, 1, &value) == F(Error) && F(Reset)(NULL) == F(Error));
    F(FreeInstance)(NULL);
}

static void wrong_arguments_change_nothing(bool exchange) {
    void *c = running(exchange);
    double value, states[STATES];
    size_t size;
    Byte *before = serialised(c, &size);
    refused(get(c, &unknown, 1, &value), "value reference 4294967295");
    refused(set(c, &unknown, 1, &one), "value reference");
    refused(set(c, ((unsigned[]){INPUT, 0xFFFFFF}), 2, ((double[]){1, 1})), "value reference");
    discarded(set(c, ((unsigned[]){INPUT, INPUT}), 2, ((double[]){1, NAN})), "finite");
    discarded(set(c, &input, 1, &infinity), "finite");
    refused(set(c, &output, 1, &one), "not an input");
    refused(set(c, NULL, 1, &one), "null");
    refused(get(c, &output, 1, NULL), "null");
    refused(get_integer(c, &output), "type");
    refused(STATE(Get)(c, NULL), "null");
    refused(STATE(Set)(c, NULL), "null");
#if FMI == 3
    refused(fmi3GetFloat64(c, &output, 1, &value, 0), "1 values, not 0");
    refused(fmi3EnterConfigurationMode(c), "structural parameters");
#endif
    if (exchange) {
        fine(F(GetContinuousStates)(c, states, STATES));
        states[0] += 1;
        states[STATES - 1] = NAN;
        discarded(F(SetContinuousStates)(c, states, STATES), "finite");
        refused(F(SetContinuousStates)(c, states, STATES + 1), "continuous states");
        refused(get_rates(c, states, STATES + 1), "continuous states");
        refused(F(GetNominalsOfContinuousStates)(c, NULL, STATES), "null");
        refused(F(GetEventIndicators)(c, &value, 1), "event indicators");
        refused(F(SetTime)(c, NAN), "finite");
        refused(derive(c, &output, &parameter, &one, &value), "not an input or a state");
        refused(derive(c, &unknown, &input, &one, &value), "value reference");
        refused(derive(c, &output, &input, &not_a_number, &value), "finite");
    } else {
        discarded(step(c, 0, -1e-3), "dt must");
        discarded(step(c, 0, NAN), "dt must");
        refused(step(c, INFINITY, 1e-3), "finite");
    }
    Byte *after = serialised(c, &size);
    holds(memcmp(before, after, size) == 0);
    free(before);
    free(after);
    F(FreeInstance)(c);
}

static void damaged_states(void) {
    void *c = running(false), *other = running(true), *state = NULL;
    size_t size;
    Byte *bytes = serialised(c, &size);
    for (size_t bit = 0; bit < 8 * size; bit++) {
        bytes[bit / 8] ^= 1 << bit % 8;
        refused(deserialise(c, bytes, size, &state), "damaged");
        bytes[bit / 8] ^= 1 << bit % 8;
    }
    for (size_t length = 0; length < size; length++) refused(deserialise(c, bytes + size - length, length, &state), "bytes");
    refused(deserialise(other, bytes, size, &state), "between Model Exchange and co-simulation");
    holds(state == NULL);
    fine(deserialise(c, bytes, size, &state));
    fine(STATE(Set)(c, state));
    fine(STATE(Free)(c, &state));
    free(bytes);
    F(FreeInstance)(c);
    F(FreeInstance)(other);
}

/* Any call in any order either succeeds or says why not. */
static void random_calls(bool exchange) {
    const double values[] = {0, 1e-3, -1, 1e-300, 40, 1e300, -1e300, NAN, INFINITY};
    double result, states[STATES] = {0};
    void *c = create(TOKEN, exchange), *state = NULL;
    for (int k = 0; k < 20000; k++) {
        const unsigned reference = rand() % 4 ? rand() % (VARIABLE_COUNT + 2) : INPUT;
        const double value = values[rand() % (sizeof values / sizeof *values)];
        F(Status) status;
        *logged = 0;
        switch (rand() % 20) {
            case 0: status = enter(c); break;
            case 1: status = F(ExitInitializationMode)(c); break;
            case 2: status = rand() % 8 ? F(EnterContinuousTimeMode)(c) : F(Terminate)(c); break;
            case 3: status = rand() % 8 ? F(EnterEventMode)(c) : F(Reset)(c); break;
            case 4: status = STATE(Get)(c, &state); break;
            case 5: status = rand() % 4 ? STATE(Free)(c, &state) : STATE(Set)(c, state); break;
            case 6: states[rand() % STATES] = value, status = F(SetContinuousStates)(c, states, STATES); break;
            case 7: status = F(GetContinuousStates)(c, states, STATES); break;
            case 8: status = get_rates(c, states, STATES); break;
            case 9: status = derive(c, &output, &reference, &value, &result); break;
            case 10:
            case 11: status = step(c, 0, value); break;
            case 12: status = get(c, &reference, 1, &result); break;
            case 13: status = F(SetTime)(c, rand() % 4 ? 1e-4 * (k - rand() % 40) : value); break;
            case 14:
            case 15: status = complete(c); break;
            default: status = set(c, &reference, 1, &value);
        }
        holds(*logged ? status == F(Error) || status == Discarded : status == F(OK));
    }
    fine(STATE(Free)(c, &state));
    F(FreeInstance)(c);
}

static void count_allocation(const volatile void *memory, size_t size) { allocations++; }
static void ignore_release(const volatile void *memory) {}

static void steps_allocate_nothing(void) {
    __sanitizer_install_malloc_and_free_hooks(count_allocation, ignore_release);
    void *stepped = running(false), *integrated = running(true), *state = NULL;
    double value, states[STATES];
    fine(STATE(Get)(stepped, &state));
    holds(allocations == 3);
    for (int k = 0; k < 100; k++) {
        value = sin(k);
        fine(set(stepped, &input, 1, &value));
        fine(set(integrated, &input, 1, &value));
        fine(STATE(Get)(stepped, &state));
        fine(step(stepped, k * 1e-4, 1e-4));
        fine(get(stepped, &output, 1, &value));
        fine(STATE(Set)(stepped, state));
        fine(F(SetTime)(integrated, k * 1e-4));
        fine(complete(integrated));
        fine(get_rates(integrated, states, STATES));
        fine(derive(integrated, &output, &input, &one, &value));
    }
    holds(allocations == 3);
    fine(STATE(Free)(stepped, &state));
    F(FreeInstance)(stepped);
    F(FreeInstance)(integrated);
}

int main(void) {
    calls_out_of_order();
    damaged_states();
    for (int exchange = 0; exchange < 2; exchange++) {
        wrong_arguments_change_nothing(exchange);
        random_calls(exchange);
    }
    steps_allocate_nothing();
    puts("all held");
    return 0;
}
