# These are about the shipped programs' own memory and time.
foreach(suite IN ITEMS binaries commands crawler images inventories projects)
  add_test(NAME limits_${suite}
    COMMAND /usr/bin/python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/${suite}_test.py)
  set_tests_properties(limits_${suite} PROPERTIES LABELS shipped TIMEOUT 1800 ENVIRONMENT
    "GPUCOMPAT_BIN=${PROJECT_BINARY_DIR}/bin;PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/fuzz")
endforeach()
deployment_test(limits_service service_test.py shipped)
