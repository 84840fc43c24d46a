kogia_test(data corpus_test.cc documents_test.cc split_test.cc)
