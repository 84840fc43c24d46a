kogia_test(hub download_test.cc gguf_test.cc headers_test.cc locate_test.cc mock_hub.cc)
