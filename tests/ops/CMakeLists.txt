kogia_test(ops ops_test.cc products_test.cc stored_rows_test.cc real_weights_test.cc)
