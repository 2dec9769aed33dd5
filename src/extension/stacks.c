/* Two open-addressed tables of fixed size, mapped once and touched only as they fill. When one is full, a new stack is
 * recorded as its longest known prefix. */
#include "extension/stacks.h"

#include <string.h>

enum { MAX_DEPTH = 512, MAX_FUNCTIONS = 1 << 14, MAX_FRAMES = 1 << 17, MAX_NAME_BYTES = 256, MAX_FILE_BYTES = 4096 };

typedef struct {
    PyObject *code; /* kept alive, so that its address stays its own */
    uint32_t written_in;
} function_entry;

typedef struct {
    sc_frame_record record;
    uint32_t written_in; /* a generation of the output */
} frame_entry;

static function_entry functions[MAX_FUNCTIONS];
static frame_entry frames[MAX_FRAMES];
static uint32_t function_slots[2 * MAX_FUNCTIONS], frame_slots[2 * MAX_FRAMES];
static uint32_t function_count, frame_count;

static uint32_t mix(uint64_t key) {
    return (uint32_t)((key * 0x9E3779B97F4A7C15u) >> 32);
}

static uint32_t function_id(PyObject *code) {
    for (uint32_t at = mix((uintptr_t)code);; at++) {
        uint32_t *slot = &function_slots[at % SC_COUNT(function_slots)];
        if (!*slot && function_count + 1 < MAX_FUNCTIONS) {
            *slot = ++function_count;
            functions[*slot].code = Py_NewRef(code);
        }
        if (!*slot || functions[*slot].code == code)
            return *slot;
    }
}

static uint32_t frame_id(uint32_t caller, uint32_t function, uint32_t line) {
    for (uint32_t at = mix(((uint64_t)caller << 40) ^ ((uint64_t)function << 20) ^ line);; at++) {
        uint32_t *slot = &frame_slots[at % SC_COUNT(frame_slots)];
        if (!*slot && frame_count + 1 < MAX_FRAMES) {
            *slot = ++frame_count;
            frames[*slot].record = (sc_frame_record){*slot, caller, function, line};
        }
        const sc_frame_record *known = &frames[*slot].record;
        if (!*slot || (known->caller == caller && known->function == function && known->line == line))
            return *slot;
    }
}

uint32_t sc_stacks_identify(PyFrameObject *frame) {
    struct {
        uint32_t function, line;
    } stack[MAX_DEPTH];
    size_t depth = 0;
    /* Walking makes frame objects. A collection set off by that would run the user's finalisers here. */
    int collector_was_on = PyGC_Disable();
    PyObject *at = Py_XNewRef((PyObject *)frame);
    while (at && at != Py_None && depth < MAX_DEPTH) {
        PyObject *code = (PyObject *)PyFrame_GetCode((PyFrameObject *)at);
        int line = PyFrame_GetLineNumber((PyFrameObject *)at);
        stack[depth].function = function_id(code);
        stack[depth].line = line > 0 ? (uint32_t)line : 0;
        depth += stack[depth].function != 0;
        Py_DECREF(code);
        PyObject *caller = sc_py_attribute(at, sc_names.f_back);
        Py_DECREF(at);
        at = caller;
    }
    Py_XDECREF(at);
    if (collector_was_on)
        PyGC_Enable();
    uint32_t id = 0;
    for (uint32_t next; depth && (next = frame_id(id, stack[depth - 1].function, stack[depth - 1].line)); depth--)
        id = next;
    return id;
}

/* Copies a string attribute as the bytes that name the file, with its NUL, and returns how many that made. */
static size_t copy_attribute(PyObject *code, PyObject *name, char *to, size_t capacity) {
    PyObject *string = sc_py_attribute(code, name);
    PyObject *bytes = string ? PyUnicode_EncodeFSDefault(string) : NULL;
    const char *text = bytes ? PyBytes_AsString(bytes) : NULL;
    size_t length = text ? strnlen(text, capacity - 1) : 0;
    if (text)
        memcpy(to, text, length);
    to[length] = '\0';
    PyErr_Clear();
    Py_XDECREF(bytes);
    Py_XDECREF(string);
    return length + 1;
}

static void write_function(uint32_t id) {
    function_entry *entry = &functions[id];
    if (entry->written_in == sc_output_generation())
        return;
    entry->written_in = sc_output_generation();
    char names[MAX_NAME_BYTES + MAX_FILE_BYTES];
    size_t length = copy_attribute(entry->code, sc_names.co_qualname, names, MAX_NAME_BYTES);
    length += copy_attribute(entry->code, sc_names.co_filename, names + length, MAX_FILE_BYTES);
    sc_function_record record = {id, (uint32_t)sc_py_take_int(sc_py_attribute(entry->code, sc_names.co_firstlineno))};
    sc_output_write(SC_RECORD_FUNCTION, &record, sizeof record, names, length);
}

uint32_t sc_stacks_write(uint32_t id) {
    if (!id || id > frame_count)
        return 0;
    frame_entry *entry = &frames[id];
    if (entry->written_in != sc_output_generation()) {
        entry->written_in = sc_output_generation();
        sc_stacks_write(entry->record.caller);
        write_function(entry->record.function);
        sc_output_write(SC_RECORD_FRAME, &entry->record, sizeof entry->record, NULL, 0);
    }
    return id;
}

uint32_t sc_stacks_current(bool writes) {
    sc_py_raised raised = sc_py_put_aside();
    int collector_was_on = PyGC_Disable();
    uint32_t id = sc_stacks_identify(PyEval_GetFrame());
    if (writes)
        sc_stacks_write(id);
    if (collector_was_on)
        PyGC_Enable();
    sc_py_put_back(raised);
    return id;
}

PyObject *sc_stacks_unwind(uint32_t *id, int *line) {
    if (!*id || *id > frame_count)
        return NULL;
    const sc_frame_record *record = &frames[*id].record;
    *id = record->caller;
    *line = (int)record->line;
    return functions[record->function].code;
}

void sc_stacks_forget(void) {
    memset(function_slots, 0, sizeof function_slots);
    memset(frame_slots, 0, sizeof frame_slots);
    frame_count = 0;
    for (; function_count; function_count--)
        Py_CLEAR(functions[function_count].code);
}
