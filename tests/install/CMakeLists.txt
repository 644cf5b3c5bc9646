foreach(name IN ITEMS build ci docs examples guides package prolog shell snapshot tarball wheel)
  add_test(NAME install_${name}_test
    COMMAND /usr/bin/python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/${name}_test.py --verbose)
  set_tests_properties(install_${name}_test PROPERTIES LABELS shipped TIMEOUT 600
    ENVIRONMENT GPUCOMPAT_TEST_BUILD=${PROJECT_BINARY_DIR})
endforeach()
