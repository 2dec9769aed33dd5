find_library(CMOCKA cmocka)
if(NOT CMOCKA)
  message(FATAL_ERROR "The unit tests need cmocka. Install `libcmocka-dev` (Debian, Ubuntu) or `libcmocka-devel` (Fedora).")
endif()

# Each FOLDER/test_NAME.c is one program, FOLDER_NAME.
file(GLOB tests CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" */test_*.c)
file(GLOB support CONFIGURE_DEPENDS support/*.c)
add_library(unit_support STATIC ${support})
target_include_directories(unit_support PUBLIC support)
target_link_libraries(unit_support PUBLIC sc_recorder ${CMOCKA})
target_compile_definitions(unit_support PUBLIC SC_SOURCE_ROOT="${PROJECT_SOURCE_DIR}")

foreach(source ${tests})
  string(REGEX REPLACE "(.+)/test(.+)\\.c" "\\1\\2" name ${source})
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE unit_support)
  add_test(NAME ${name} COMMAND ${name})
endforeach()

# Writes the generated part of the manual's page of findings or, as a test, checks it.
add_executable(findings_page findings/page.c)
target_link_libraries(findings_page PRIVATE sc_core)
add_test(NAME findings_page COMMAND findings_page --check "${PROJECT_SOURCE_DIR}/docs/reference/findings.md")
