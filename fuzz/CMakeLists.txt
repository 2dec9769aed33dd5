# Each fuzz_NAME.c is one program. `scripts/fuzz` links it with libFuzzer; otherwise it is a test that replays corpus/NAME.
option(STEPSCOPE_FUZZ "Link the fuzz targets with libFuzzer" OFF)

if(STEPSCOPE_FUZZ)
  # gcc defines this macro, and clang may not. It gives each arena allocation its own red zones.
  target_compile_options(sc_core PUBLIC -fsanitize=fuzzer-no-link -D__SANITIZE_ADDRESS__=1
                         -include "${CMAKE_CURRENT_SOURCE_DIR}/yyjson_loop.h")
  add_library(fuzz_support OBJECT support.c libfuzzer.c)
  target_link_options(fuzz_support INTERFACE -fsanitize=fuzzer)
else()
  add_library(fuzz_support OBJECT support.c replay.c)
endif()
target_link_libraries(fuzz_support PUBLIC sc_recorder)

file(GLOB targets CONFIGURE_DEPENDS fuzz_*.c)
foreach(source ${targets})
  get_filename_component(program ${source} NAME_WE)
  string(REPLACE fuzz_ "" name ${program})
  add_executable(${program} ${source})
  target_link_libraries(${program} PRIVATE fuzz_support)
  if(NOT STEPSCOPE_FUZZ)
    add_test(NAME ${program} COMMAND ${program} "${CMAKE_CURRENT_SOURCE_DIR}/corpus/${name}")
  endif()
endforeach()
