# Each test_*.c is a program, and each file of tests/ir and tests/ir/gpu is given to ir_runner. Those of
# tests/ir/kernels go to remove_each. Build with TW_SANITIZE to have the sanitizers watch them.

add_custom_target(c_tests)

file(GLOB programs CONFIGURE_DEPENDS test_*.c)
foreach(source ${programs})
    get_filename_component(name ${source} NAME_WE)
    add_executable(${name} ${source})
    target_link_libraries(${name} PRIVATE tilewright_static)
    add_dependencies(c_tests ${name})
    add_test(NAME c/${name} COMMAND ${name})
endforeach()

add_executable(ir_runner ir_runner.c)
target_link_libraries(ir_runner PRIVATE tilewright_static)
add_dependencies(c_tests ir_runner)
set(ir ${PROJECT_SOURCE_DIR}/tests/ir)
file(GLOB ir_files CONFIGURE_DEPENDS RELATIVE ${ir} ${ir}/*.tw ${ir}/gpu/*.tw)
foreach(file ${ir_files})
    string(REGEX REPLACE "\\.tw$" "" name ${file})
    add_test(NAME ir/${name} COMMAND ir_runner ${ir}/${file})
endforeach()

add_executable(remove_each remove_each.c redundancy.c)
target_link_libraries(remove_each PRIVATE tilewright_static)
add_dependencies(c_tests remove_each)
file(GLOB kernels CONFIGURE_DEPENDS ${ir}/kernels/*.tw)
foreach(architecture 80 90)
    add_test(NAME c/remove_each_sm_${architecture} COMMAND remove_each ${architecture} ${kernels})
endforeach()

get_property(tests DIRECTORY PROPERTY TESTS)
set_tests_properties(${tests} PROPERTIES TIMEOUT 120
                                         ENVIRONMENT TILEWRIGHT_CACHE_DIR=${CMAKE_CURRENT_BINARY_DIR}/cache)
