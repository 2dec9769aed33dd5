find_library(CMOCKA cmocka)
if(NOT CMOCKA)
  message(FATAL_ERROR "The unit tests need cmocka. Install `libcmocka-dev` (Debian, Ubuntu) or `libcmocka-devel` (Fedora).")
endif()

# Each test_*.c is one program; every other .c file here is support code that they share.
file(GLOB tests CONFIGURE_DEPENDS test_*.c)
file(GLOB support CONFIGURE_DEPENDS *.c)
list(REMOVE_ITEM support ${tests})
add_library(unit_support STATIC ${support})
target_link_libraries(unit_support PUBLIC sc_core ${CMOCKA})
target_compile_definitions(unit_support PUBLIC SC_SOURCE_ROOT="${PROJECT_SOURCE_DIR}")

foreach(source ${tests})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE unit_support)
  add_test(NAME ${name} COMMAND ${name})
endforeach()
