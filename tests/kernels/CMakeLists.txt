kogia_test(kernels kernels_test.cc)
