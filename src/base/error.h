/* Failures travel as a status, with their message in a struct that the caller owns. */
#ifndef SC_BASE_ERROR_H
#define SC_BASE_ERROR_H

#define SC_MUST_USE __attribute__((warn_unused_result))
#define SC_PRINTF(format_at, first_at) __attribute__((format(printf, format_at, first_at)))
#define SC_COUNT(array) (sizeof(array) / sizeof((array)[0]))

typedef enum {
    SC_OK = 0,
    SC_ERR_USAGE,     /* the request makes no sense */
    SC_ERR_INPUT,     /* a file is damaged, or is not what it should be */
    SC_ERR_SYSTEM,    /* the operating system refused */
    SC_ERR_CANCELLED, /* the user asked to stop */
} sc_status;

/* A message says what happened, where, and what to do. */
typedef struct {
    sc_status status;
    char message[1024];
} sc_error;

/* Fills `err`, which may be NULL. */
SC_PRINTF(3, 4) void sc_error_set(sc_error *err, sc_status status, const char *format, ...);

/* The same, with SC_ERR_SYSTEM and ": <what errno says>" added. Keeps errno. */
SC_PRINTF(2, 3) void sc_error_set_errno(sc_error *err, const char *format, ...);

/* Both fill `err` and give the status, for `return sc_fail(...)`. Macros, so that analysers see the value. */
#define sc_fail(err, status, ...) (sc_error_set((err), (status), __VA_ARGS__), (status))
#define sc_fail_errno(err, ...) (sc_error_set_errno((err), __VA_ARGS__), SC_ERR_SYSTEM)

#endif
