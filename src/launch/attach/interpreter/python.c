#include "launch/attach/interpreter/python.h"

#include "base/text.h"
#include "launch/attach/interpreter/symbols.h"

enum { MOST_INTERPRETERS = 256, MOST_THREADS = 4096, GIL_BYTES = 208 };

static uint64_t symbol(const sc_python *python, const uint64_t *images, size_t count, const char *name) {
    uint64_t address = 0;
    for (size_t i = 0; i < count && !address; i++)
        address = sc_symbol_find(&python->memory, images[i], name);
    return address;
}

static uint64_t main_interpreter(const sc_python *python, uint64_t runtime) {
    uint64_t last = 0, at = sc_foreign_word(&python->memory, runtime + python->layout.interpreters);
    for (size_t i = 0; at && i < MOST_INTERPRETERS; i++) {
        last = at;
        at = sc_foreign_word(&python->memory, at + python->layout.interpreter.next);
    }
    return last;
}

sc_python_finding sc_python_find(sc_arena *arena, sc_foreign memory, const uint64_t *images, size_t count,
                                 sc_python *out) {
    *out = (sc_python){memory};
    if (!symbol(out, images, count, "Py_GetVersion"))
        return SC_PYTHON_ABSENT;
    uint64_t version_at = symbol(out, images, count, "Py_Version"), version = sc_foreign_word(&memory, version_at);
    if (!version_at)
        return SC_PYTHON_TOO_OLD;
    int major = (int)(version >> 24 & 0xff);
    out->minor = (int)(version >> 16 & 0xff);
    out->version = sc_format(arena, "%d.%d.%d", major, out->minor, (int)(version >> 8 & 0xff));
    if (!version)
        return SC_PYTHON_IDLE;
    if (major != 3 || out->minor < SC_OLDEST_MINOR || out->minor > SC_NEWEST_MINOR)
        return SC_PYTHON_TOO_NEW;
    uint64_t runtime = symbol(out, images, count, "_PyRuntime");
    if (!runtime || !sc_python_layout_find(&memory, runtime, out->minor, &out->layout))
        return SC_PYTHON_IDLE;
    if (sc_python_is_free_threaded(&memory, runtime, out->minor))
        return SC_PYTHON_FREE_THREADED;
    out->interpreter = main_interpreter(out, runtime);
    out->gil = (out->minor == 11 ? runtime : out->interpreter) + out->layout.interpreter.gil;
    out->code_type = symbol(out, images, count, "PyCode_Type");
    out->true_object = symbol(out, images, count, "_Py_TrueStruct");
    out->false_object = symbol(out, images, count, "_Py_FalseStruct");
    return out->interpreter && out->code_type && sc_python_list_threads(arena, out).count ? SC_PYTHON_FOUND
                                                                                          : SC_PYTHON_IDLE;
}

sc_python_threads sc_python_list_threads(sc_arena *arena, const sc_python *python) {
    const sc_python_layout *layout = &python->layout;
    sc_python_threads threads = {0};
    char copy[SC_LAYOUT_MOST_BYTES];
    uint64_t at = sc_foreign_word(&python->memory, python->interpreter + layout->interpreter.threads);
    while (threads.count < MOST_THREADS && sc_foreign_read(&python->memory, at, copy, sizeof copy) &&
           sc_foreign_word_in(copy, layout->thread.interpreter) == python->interpreter) {
        SC_EACH (known, &threads)
            if (known->address == at)
                return threads;
        *SC_PUSH(arena, &threads) =
            (sc_python_thread){at, sc_foreign_word_in(copy, layout->thread.id),
                               (pid_t)(sc_foreign_word_in(copy, layout->thread.native_id) & INT32_MAX)};
        at = sc_foreign_word_in(copy, layout->thread.next);
    }
    return threads;
}

uint64_t sc_python_gil_holder(const sc_python *python) {
    char copy[SC_GIL_LOCKED + sizeof(uint64_t)];
    bool is_held = sc_foreign_read(&python->memory, python->gil, copy, sizeof copy) &&
                   (uint32_t)sc_foreign_word_in(copy, SC_GIL_LOCKED) == 1;
    return is_held ? sc_foreign_word_in(copy, SC_GIL_HOLDER) : 0;
}

bool sc_python_is_in_gil(const sc_python *python, uint64_t address) {
    return address - python->gil < GIL_BYTES;
}

bool sc_python_is_collecting(const sc_python *python) {
    return (uint32_t)sc_foreign_word(&python->memory, python->interpreter + python->layout.interpreter.collecting) == 1;
}
