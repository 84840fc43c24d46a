kogia_test(train optimizer_test.cc)
