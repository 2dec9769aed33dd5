/* What every unit test includes: cmocka, an arena for each test, and a few assertions. */
#ifndef SC_TEST_SUPPORT_H
#define SC_TEST_SUPPORT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/arena.h"
#include "base/error.h"

/* A test whose `*state` is a fresh arena. */
#define ARENA_TEST(function) cmocka_unit_test_setup_teardown(function, arena_setup, arena_teardown)

int arena_setup(void **state);
int arena_teardown(void **state);

/* An empty folder, removed with the arena. */
const char *scratch_folder(sc_arena *arena);

/* Makes the folders that `name` goes through. Returns the path. */
const char *make_file(sc_arena *arena, const char *folder, const char *name, const char *text);

void assert_near(double actual, double expected, double tolerance);
void assert_contains(const char *text, const char *part);
void assert_lacks(const char *text, const char *part);

#endif
