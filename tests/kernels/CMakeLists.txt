kogia_test(kernels products_test.cc rows_test.cc)
