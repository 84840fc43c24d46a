kogia_test(base base_test.cc output_test.cc topology_test.cc)
