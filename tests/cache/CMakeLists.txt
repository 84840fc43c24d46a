kogia_test(cache file_hashes_test.cc page_table_test.cc)
