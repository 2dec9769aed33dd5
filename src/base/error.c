#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void sc_error_set(sc_error *err, sc_status status, const char *format, ...) {
    if (!err)
        return;
    char message[sizeof err->message]; /* an argument may be the previous message */
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    memcpy(err->message, message, strlen(message) + 1);
    err->status = status;
}

void sc_error_set_errno(sc_error *err, const char *format, ...) {
    int cause = errno;
    char what[sizeof err->message];
    va_list args;
    va_start(args, format);
    vsnprintf(what, sizeof what, format, args);
    va_end(args);
    sc_error_set(err, SC_ERR_SYSTEM, "%s: %s", what, strerror(cause));
    errno = cause;
}
