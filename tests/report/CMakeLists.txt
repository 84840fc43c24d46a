kogia_test(report compare_test.cc page_test.cc)
