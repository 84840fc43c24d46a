kogia_test(grammar grammar_test.cc lark_test.cc limits_test.cc schema_test.cc)
