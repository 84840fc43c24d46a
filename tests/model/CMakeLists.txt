kogia_test(model gradient_test.cc)
