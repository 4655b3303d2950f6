/* Finding and loading the files in an FMU's resource folder. */

#include <ctype.h>

#ifdef _WIN32
#define WIN32_LEAN_AND_MEAN
#include <windows.h>
typedef wchar_t PathCharacter;
#else
#include <dlfcn.h>
typedef char PathCharacter;
#endif

enum { PATH_SIZE = 4096 };

typedef struct {
    char text[PATH_SIZE]; /* UTF-8 */
    PathCharacter system[PATH_SIZE];
} Path;

/* Skips the scheme and a local authority of file:/a, file:///a or file://localhost/a. */
static const char *uri_path(const char *uri) {
    const char *path = uri + strlen("file:");
    if (strncmp(path, "//localhost/", strlen("//localhost/")) == 0) path += strlen("//localhost");
    if (strncmp(path, "///", 3) == 0) path += 2;
#ifdef _WIN32
    const char *drive = path + strspn(path, "/");
    if (drive[0] && (drive[1] == ':' || strncmp(drive + 1, "%3", 2) == 0)) path = drive;
#endif
    return path;
}

/* FMI 2 gives the folder as a percent-encoded URI, and FMI 3 as a path. */
static bool resource_path(const Logger *logger, const char *folder, const char *name, Path *path) {
    if (!folder) return refuse(logger, "the host gave no resource folder, and this FMU needs the files in it");
    if (strlen(folder) + strlen(name) + 2 > PATH_SIZE) return refuse(logger, "the resource folder's path is too long");
    const bool uri = strncmp(folder, "file:", strlen("file:")) == 0;
    char *end = path->text;
    for (const char *at = uri ? uri_path(folder) : folder; *at; at++) {
        if (uri && at[0] == '%' && isxdigit((unsigned char)at[1]) && isxdigit((unsigned char)at[2])) {
            const char digits[] = {at[1], at[2], '\0'};
            *end++ = (char)strtol(digits, NULL, 16);
            at += 2;
        } else {
            *end++ = *at;
        }
    }
    if (end == path->text || (end[-1] != '/' && end[-1] != '\\')) *end++ = '/';
    strcpy(end, name);
#ifdef _WIN32
    for (char *slash = path->text; (slash = strchr(slash, '/')) != NULL;) *slash = '\\';
    MultiByteToWideChar(CP_UTF8, 0, path->text, -1, path->system, PATH_SIZE);
#else
    strcpy(path->system, path->text);
#endif
    return true;
}

typedef void Function(void);

#ifdef _WIN32

static void *open_library(const Logger *logger, const Path *path) {
    void *library = LoadLibraryExW(path->system, NULL, LOAD_WITH_ALTERED_SEARCH_PATH);
    if (!library) refuse(logger, "cannot load %s: Windows error %lu", path->text, GetLastError());
    return library;
}

static Function *find_function(void *library, const char *name) { return (Function *)GetProcAddress(library, name); }
static void close_library(void *library) { FreeLibrary(library); }

static void default_environment(const char *name, const char *value) {
    if (!GetEnvironmentVariableA(name, NULL, 0)) SetEnvironmentVariableA(name, value);
}

#else

static void *open_library(const Logger *logger, const Path *path) {
    void *library = dlopen(path->system, RTLD_NOW | RTLD_LOCAL);
    if (!library) refuse(logger, "cannot load %s: %s", path->text, dlerror());
    return library;
}

static Function *find_function(void *library, const char *name) { return (Function *)dlsym(library, name); }
static void close_library(void *library) { dlclose(library); }
static void default_environment(const char *name, const char *value) { setenv(name, value, 0); }

#endif
