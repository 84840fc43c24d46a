kogia_test(data corpus_test.cc documents_test.cc rows_test.cc split_test.cc)
target_link_libraries(data_test PRIVATE LibArchive::LibArchive)
