/* Whether this binary is the one that the host means, and offers the interface that it asks for. */
static bool check_request(const Logger *logger, const char *token, bool exchange) {
    if (!token || strcmp(token, MODEL_TOKEN) != 0) {
        return refuse(logger, "the GUID or instantiation token belongs to another FMU: this binary has " MODEL_TOKEN);
    }
    return !exchange || HAS_RATES || refuse(logger, "this FMU is for co-simulation only: %s", NO_RATES);
}
