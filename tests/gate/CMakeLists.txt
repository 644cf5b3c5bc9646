gpucompat_test(gate_test
  SOURCES image_test.cc project_test.cc reports_test.cc shell_syntax_test.cc ../host/fake_host.cc
  DEPS bundled gate tiny_elf
  PROGRAMS gpucompat)

gpucompat_test(gate_service_test SOURCES service_test.cc ../fleet/runs.cc
  DEPS test_database test_driver test_service
  PROGRAMS gpucompat gpucompat-serve gpucompat-token)

deployment_test(gate_since_test since_test.py)
deployment_test(gate_installers_test installers_test.py shipped)
