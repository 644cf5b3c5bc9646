add_test(NAME inventory_test
  COMMAND /usr/bin/python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/inventory_test.py)
set_tests_properties(inventory_test PROPERTIES TIMEOUT 600
  ENVIRONMENT GPUCOMPAT_BIN=${PROJECT_BINARY_DIR}/bin)
