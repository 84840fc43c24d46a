kogia_test(train optimizer_test.cc reference_test.cc run_test.cc)
