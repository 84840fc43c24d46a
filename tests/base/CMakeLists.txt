kogia_test(base base_test.cc)
