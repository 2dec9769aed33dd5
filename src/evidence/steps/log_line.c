#include "evidence/steps/log_line.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/text.h"

#define DIGITS "0123456789"

enum { LARGEST_STRIDE = 100000, NUMBER_BYTES = 64 };

/* The UTF-8 of the characters that look like one of ASCII's, or like nothing, with the range of their last byte. */
static const struct {
    const char *lead;
    unsigned char first, last;
    const char *plain;
} lookalikes[] = {
    {"\xC2", 0xA0, 0xA0, " "},     {"\xE1\x9A", 0x80, 0x80, " "}, {"\xE2\x80", 0x80, 0x8A, " "},
    {"\xE2\x80", 0xAF, 0xAF, " "}, {"\xE2\x81", 0x9F, 0x9F, " "}, {"\xE3\x80", 0x80, 0x80, " "},
    {"\xE2\x80", 0x8B, 0x8F, ""},  {"\xE2\x81", 0xA0, 0xA0, ""},  {"\xEF\xBB", 0xBF, 0xBF, ""},
    {"\xE2\x88", 0x92, 0x92, "-"}, {"\xEF\xBC", 0x9A, 0x9A, ":"},
};

/* How many bytes at `at` stand for *plain; 0 for any other character. */
static size_t read_lookalike(const char *at, const char **plain) {
    for (size_t i = 0; (unsigned char)*at >= 0xC2 && i < sizeof lookalikes / sizeof *lookalikes; i++) {
        size_t lead = strlen(lookalikes[i].lead);
        if (strncmp(at, lookalikes[i].lead, lead) == 0 && (unsigned char)at[lead] >= lookalikes[i].first &&
            (unsigned char)at[lead] <= lookalikes[i].last) {
            *plain = lookalikes[i].plain;
            return lead + 1;
        }
    }
    return 0;
}

/* Many locales write "step 12 000" with such a space. The line so far is [start, end). */
static bool separates_thousands(const char *start, const char *end, const char *rest) {
    const char *number = end;
    while (number > start && isdigit((unsigned char)number[-1]))
        number--;
    bool is_whole = number == start || !strchr(".,/", number[-1]);
    return number < end && is_whole && strspn(rest, DIGITS) == 3 && rest[3] != '.';
}

void sc_log_strip_escapes(char *text) {
    char *start = text, *to = text;
    while (*text) {
        const char *plain = " ";
        bool is_latin1_space = *text == '\xA0' && (to == start || (unsigned char)to[-1] < 0x80);
        size_t length = is_latin1_space ? 1 : read_lookalike(text, &plain);
        text += length;
        if (length && *plain && !(*plain == ' ' && separates_thousands(start, to, text)))
            *to++ = *plain;
        if (length)
            continue;
        if (text[0] != '\x1b' || text[1] != '[') {
            *to++ = *text++;
            continue;
        }
        for (text += 2; *text && (*text < '@' || *text > '~');)
            text++;
        text += *text != '\0';
    }
    *to = '\0';
}

static bool is_listed(const char *word, size_t length, const char *list) {
    for (size_t size; (size = strcspn(list, " ")); list += size + (list[size] == ' '))
        if (size == length && strncasecmp(word, list, length) == 0)
            return true;
    return false;
}

/* Counts the runs of letters in [from, to) that are, or are not, in the space-separated list. */
static int count_words(const char *from, const char *to, const char *list, bool listed) {
    int count = 0;
    while (from < to) {
        size_t length = 0;
        while (from + length < to && isalpha((unsigned char)from[length]))
            length++;
        count += length && is_listed(from, length, list) == listed;
        from += length ? length : 1;
    }
    return count;
}

static bool is_key_character(char c) {
    return isalnum((unsigned char)c) || c == '_' || c == '/';
}

/* Rewrites "0,532" and "1,234.5" with a point alone: the last of several marks is the decimal one. False if
 * there is no such number, as in "1.234,5", which may be two. */
static bool respell(const char *at, char *out, size_t room) {
    size_t sign = *at == '-', length = sign + strspn(at + sign, DIGITS), mark = 0, digits = length - sign;
    for (; digits && (at[length] == ',' || at[length] == '.') && isdigit((unsigned char)at[length + 1]);
         length += 1 + digits) {
        if (mark && (at[mark] == '.' || digits != 3))
            return false;
        mark = length;
        digits = strspn(at + length + 1, DIGITS);
    }
    if (!mark || !memchr(at, ',', length))
        return false;
    size_t used = 0;
    for (size_t i = 0; at[i] && used + 1 < room; i++)
        if (i == mark)
            out[used++] = '.';
        else if (i > mark || at[i] != ',')
            out[used++] = at[i];
    out[used] = '\0';
    return true;
}

static bool read_value(const char *at, double *value) {
    static const char *const wrappers[] = {"tensor(", "tf.Tensor(", "Array(", "array(", "np.float32(", "np.float64("};
    at += strspn(at, "'\"] \t");
    bool has_separator = *at == ':' || *at == '=';
    at += has_separator;
    at += strspn(at, "'\" \t");
    for (size_t i = 0; i < sizeof wrappers / sizeof *wrappers; i++)
        if (strncmp(at, wrappers[i], strlen(wrappers[i])) == 0)
            at += strlen(wrappers[i]);
    char *end, respelled[NUMBER_BYTES];
    if (*at == '[')
        at++;
    else if (respell(at, respelled, sizeof respelled))
        at = respelled;
    *value = sc_read_number(at, &end);
    if (end == at || isalpha((unsigned char)*end))
        return false;
    return has_separator || !isfinite(*value) || memchr(at, '.', (size_t)(end - at));
}

/* 0 if this is no training loss; 2 for the total, and 1 for what may be a part of it. */
static int rank_key(const char *line, const char *key, const char *key_end) {
    static const char held_out[] = "val valid validation validating eval evaluation evaluating test testing dev best";
    const char *clause = key; /* the words since the last number, as in "Test set: Average loss" */
    while (clause > line && !isdigit((unsigned char)clause[-1]))
        clause--;
    if (!count_words(key, key_end, "loss", true) || count_words(clause, key_end, held_out, true) ||
        count_words(key, key_end, "scale scaler scaling weight coeff coef factor min max fn type", true))
        return 0;
    const char *opening = line + strspn(line, "[ \t"); /* "Validation: [10/50] loss ..." */
    size_t length = 0;
    while (isalpha((unsigned char)opening[length]))
        length++;
    if (is_listed(opening, length, held_out))
        return 0;
    return count_words(key, key_end, "loss train training total batch step", false) ? 1 : 2;
}

static int64_t read_count(const char *at) {
    return isdigit((unsigned char)*at) && strspn(at, DIGITS) < 16 ? strtoll(at, NULL, 10) : -1;
}

/* "step 12", "iteration: 12", "global_step=12"; failing that, a progress bar's "| 12/500". */
static int64_t find_step(const char *line) {
    int64_t from_bar = -1;
    for (const char *at = line; *at;) {
        size_t length = 0;
        while (isalpha((unsigned char)at[length]))
            length++;
        if (is_listed(at, length, "step iter iteration batch")) {
            int64_t number = read_count(at + length + strspn(at + length, "'\":=[# \t"));
            const char *after = at + length + strspn(at + length, "'\":=[# \t0123456789");
            if (number >= 0 && !((*after == '.' || *after == ',') && isdigit((unsigned char)after[1])) &&
                (at == line || at[-1] != '/'))
                return number;
        }
        const char *digits = at + 1 + strspn(at + 1, " ");
        if (*at == '|' && from_bar < 0 && digits[strspn(digits, DIGITS)] == '/')
            from_bar = read_count(digits);
        at += length ? length : 1;
    }
    return from_bar;
}

bool sc_log_line_parse(const char *text, sc_log_line *out) {
    int best = 0;
    for (const char *at = text; best < 2 && (at = strcasestr(at, "loss"));) {
        const char *key = at;
        while (key > text && is_key_character(key[-1]))
            key--;
        while (is_key_character(*at))
            at++;
        double value;
        int rank = at - key < SC_LOG_KEY_BYTES ? rank_key(text, key, at) : 0;
        if (rank <= best || !read_value(at, &value))
            continue;
        best = rank;
        *out = (sc_log_line){.loss = value, .step = find_step(text)};
        for (size_t i = 0; key + i < at; i++)
            out->key[i] = (char)tolower((unsigned char)key[i]);
    }
    return best;
}

/* A progress bar draws one step many times, and every rank may print it. */
static size_t count_line(sc_log_follower *follower, const sc_log_line *line, int64_t at_ns,
                         sc_logged_loss_record *out) {
    int64_t stride =
        follower->steps && line->step >= 0 && follower->last_number >= 0 ? line->step - follower->last_number : 1;
    if (stride == 0 && follower->numbers_advance)
        return 0;
    follower->numbers_advance |= follower->steps && line->step >= 0 && stride > 0;
    follower->last_number = line->step;
    follower->steps += stride > 0 && stride <= LARGEST_STRIDE ? stride : 1;
    *out = (sc_logged_loss_record){at_ns, line->loss, follower->steps};
    return 1;
}

size_t sc_log_follow(sc_log_follower *follower, const char *text, int64_t at_ns, sc_logged_loss_record out[2]) {
    sc_log_line line;
    if (!sc_log_line_parse(text, &line))
        return 0;
    if (follower->key[0])
        return strcmp(follower->key, line.key) == 0 ? count_line(follower, &line, at_ns, out) : 0;
    for (size_t i = 0; i < follower->keys && i < SC_LOG_KEYS; i++) {
        if (strcmp(follower->firsts[i].line.key, line.key) != 0)
            continue;
        memcpy(follower->key, line.key, sizeof line.key);
        size_t count = count_line(follower, &follower->firsts[i].line, follower->firsts[i].at_ns, out);
        return count + count_line(follower, &line, at_ns, out + count);
    }
    follower->firsts[follower->keys % SC_LOG_KEYS].line = line;
    follower->firsts[follower->keys++ % SC_LOG_KEYS].at_ns = at_ns;
    return 0;
}
