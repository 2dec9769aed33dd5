/* Our additions to libFuzzer.
 *
 * Changing bytes at random nearly always spoils JSON, and then only the parser is tried. So half of the changes swap
 * one number or string for another, which reaches the analyses behind it. */
#include <ctype.h>
#include <signal.h>
#include <string.h>

#include "support.h"

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t most);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed);

int LLVMFuzzerInitialize(int *count, char ***arguments);

static void stop(int number) {
    (void)number;
    raise(SIGTERM);
}

/* A limit on processor time ends the run in good order, with its statistics. */
int LLVMFuzzerInitialize(int *count, char ***arguments) { // NOLINT(readability-non-const-parameter)
    (void)count, (void)arguments;
    signal(SIGXCPU, stop);
    return 0;
}

typedef struct {
    size_t start, length;
} token;

/* The first number or string that ends after `from`; empty if there is none. */
static token token_after(const uint8_t *data, size_t size, size_t from) {
    for (size_t start = 0, end; start < size; start = end) {
        bool is_string = data[start] == '"', is_number = isdigit(data[start]) || data[start] == '-';
        end = start + 1;
        while (end < size && (is_string ? data[end] != '"' : is_number && (isdigit(data[end]) || data[end] == '.')))
            end++;
        end += is_string && end < size;
        if ((is_string || is_number) && end > from)
            return (token){start, end - start};
    }
    return (token){0};
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed) {
    static const char awkward[] =
        "0 1 2 -1 0.001 1e-320 1e14 -1e14 7e15 1e308 -1e308 2147483647 2147483648 4294967296 1152921504606846976 "
        "4611686018427387904 9223372036854775807 -9223372036854775808 18446744073709551615 null true [] {} [[]] \"\" "
        "\"<fuzz>\" \"\\u001b[2J\" \"\\u0000\" \"%s%n\" \"../x\" \"/\" \"\xff\" \"\xc3\xa9\" ";
    unsigned choice = (unsigned)rand_r(&seed) % 4;
    token old = token_after(data, size, (size_t)rand_r(&seed) % (size + 1));
    if (choice < 2 || !old.length)
        return LLVMFuzzerMutate(data, size, most);
    char word[256];
    token other = token_after(data, size, (size_t)rand_r(&seed) % size);
    const char *source = (const char *)data + other.start;
    if (choice == 3) {
        for (source = awkward + (size_t)rand_r(&seed) % strlen(awkward); source > awkward && source[-1] != ' ';)
            source--;
        other.length = strcspn(source, " ");
    }
    if (other.length > sizeof word || size - old.length + other.length > most)
        return LLVMFuzzerMutate(data, size, most);
    memcpy(word, source, other.length);
    memmove(data + old.start + other.length, data + old.start + old.length, size - old.start - old.length);
    memcpy(data + old.start, word, other.length);
    return size - old.length + other.length;
}
