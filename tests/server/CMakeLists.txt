kogia_test(server client.cc fields_test.cc http_test.cc long_request_test.cc markdown_test.cc
           request_test.cc tokenizing_test.cc)
